import math

import pytest

from pictures import all_boxes, by_name, noise, voc_xml
from shardwright.records import DataError

CAT = ["cat", 10, 5, 30, 15]
TURNED = ["cat", 15, 0, 25, 20]  # by a right angle


def tags(**values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())


CORNERS = tags(xmin=10, ymin=5, xmax=30, ymax=15)
BOX, SMALL = tags(bndbox=CORNERS), tags(bndbox=tags(xmin=0, ymin=0, xmax=4, ymax=3))
POINTS = tags(x1=10, y1=9, x2=20, y2=5, x3=30, y3=15)


def cat(*inner):
    return f"<object><name>cat</name>{''.join(inner)}</object>"


def rotation(degrees):
    return tags(attributes=tags(attribute=tags(name="rotation", value=degrees)))


def write(project, files):
    for name, objects in files.items():
        project.write(f"d/{name}.jpg", noise(seed=sum(name.encode())))
        project.write(f"d/{name}.xml", voc_xml(f"{name}.jpg", [objects]))


READ = {
    "several boxes in an object": (cat(BOX, SMALL), [CAT, ["cat", 0, 0, 4, 3]]),
    "wrapped": (tags(objects=cat(BOX)), [CAT]),
    "items in an object": (tags(outputs=tags(object=tags(item=tags(name="cat") + BOX))), [CAT]),
    "nested": (cat(BOX, tags(object=tags(name="0") + SMALL)), [CAT, ["0", 0, 0, 4, 3]]),
    "corners with no bndbox": (cat(CORNERS), [CAT]),
    "XML attributes": ('<object name="cat"><bndbox xmin="10" ymin="5" xmax="30" ymax="15"/></object>', [CAT]),
    "CVAT upright": (cat(BOX, rotation("0.0")), [CAT]),
    "an annotator's rotation": (cat(BOX, rotation("left")), [CAT]),
    "CVAT turned": (cat(BOX, rotation(90)), [TURNED]),
    "roLabelImg": (cat(tags(type="robndbox", robndbox=tags(cx=20, cy=10, w=20, h=10, angle=math.pi / 2))), [TURNED]),
    "DIOR": (cat(tags(robndbox=tags(x_left_top=10, y_left_top=15, x_right_top=30, y_right_top=5))), [CAT]),
    "Roboflow": (cat(BOX, tags(polygon=tags(x1=11, y1=6, x2=12, y2=7, x3=13, y3=9))), [CAT]),
    "polygon alone": (cat("<bndbox/>", tags(polygon=POINTS)), [CAT]),
    "LabelMe": (
        cat(tags(deleted=0, polygon=tags(username="x", pt=tags(x=10, y=5)) + tags(pt=tags(x=30, y=15))))
        + cat(tags(deleted=1), SMALL),
        [CAT],
    ),
    "LabelMe's mask": (cat(tags(segm=tags(box=CORNERS, mask="m.png"))), [CAT]),
    "part": (cat(tags(part=tags(name="head") + SMALL), BOX, tags(angle=0, score="1.0", comment="seen twice")), [CAT]),
    "spellings": (cat(tags(bndbox=tags(xmin="1e1", ymin="5,0", xmax="\uff13\uff10", ymax=" +15 "))), [CAT]),
    "empty object": ("<object><name/></object>", []),
    "NaN": (cat(BOX.replace("10", "NaN")), []),
}


def test_what_tools_write(project):
    write(project, {name: objects for name, (objects, _) in READ.items()})
    dataset = project.build("voc", "d")
    assert all_boxes(dataset) == {f"{name}.jpg": boxes for name, (_, boxes) in READ.items()}
    assert dataset.result.changes == {"box dropped": 1}
    assert {what: count for what, (count, _) in dataset.result.passed_over.items()} == {
        "<part> of an object": 1,
        "<polygon> beside a complete box": 1,
        "object that is marked as deleted": 1,
        "the attribute rotation": 1,
        "the tag <comment>": 1,
    }


REJECTED = {
    "two names": (cat(BOX, tags(name="dog"), SMALL), "<name> more than once"),
    "two sets of corners": (cat(tags(bndbox=CORNERS + tags(xmin=1, ymin=1, xmax=2, ymax=2))), "<xmin> more than once"),
    "two images": (cat(BOX) + tags(filename="other.jpg") + cat(SMALL), "<filename> more than once"),
    "no number": (cat(BOX.replace("30", "#REF!")), "'#REF!' for a coordinate (<xmax> of object 1)"),
    "no corner": (cat(BOX.replace(tags(ymax=15), "")), "nothing for a coordinate (<ymax>"),
    "thousands": (cat(BOX.replace("30", "1,030")), "source.decimal"),
    "no box": (cat(tags(point=tags(x=1, y=2))), "no box in object 1"),
    "a size": (cat(tags(bndbox=tags(x=1, y=2, width=3, height=4))), "only <x>, <y>, <width>, <height>"),
    "degrees": (cat(tags(robndbox=tags(cx=20, cy=10, w=20, h=10, angle=90))), "radians"),
    "deep": ("<a>" * 2000 + "</a>" * 2000, "nested more than"),
}


def test_a_faulty_annotation_rejects_its_record(project):
    write(project, {"sound": cat(BOX)} | {name: objects for name, (objects, _) in REJECTED.items()})
    dataset = project.build("voc", "d", max_rejects=len(REJECTED))
    assert all_boxes(dataset) == {"sound.jpg": [CAT]}
    messages = {one["file"]: one["message"] for one in dataset.listed()}
    assert [name for name, (_, words) in REJECTED.items() if words not in messages[f"d/{name}.xml"]] == []


@pytest.mark.parametrize(
    ("tag", "objects"),
    [
        ("angle", cat(BOX, tags(angle=30))),
        ("rotation", cat(BOX.replace("<bndbox", '<bndbox rotation="30"'))),
        ("score", cat(BOX, tags(score=0.2))),
        ("ignore", cat(BOX, tags(ignore=1))),
        ("head", cat(BOX, tags(head=SMALL))),
        ("crop", tags(crop=CORNERS) + cat(BOX)),
    ],
    ids=lambda value: value[:8],
)
def test_a_tag_that_could_change_a_box_stops_the_build(project, tag, objects):
    write(project, {"a": objects})
    with pytest.raises(DataError, match=rf"d/a.xml: the tag <{tag}>.*source.ignore: \[.?{tag}"):
        project.build("voc", "d")
    assert all_boxes(project.build("voc", "d", {"ignore": [tag]})) == {"a.jpg": [CAT]}


def test_many_annotations_in_one_file(project):
    for seed, name in enumerate(("a", "b", "all")):
        project.write(f"d/{name}.jpg", noise(seed=seed))
    project.write("d/all.xml", tags(annotations=voc_xml("a.jpg", [CAT]) + voc_xml("b.jpg", [])))
    assert all_boxes(project.build("voc", "d")) == {"a.jpg": [CAT], "b.jpg": []}


def write_lists(project, lists):
    for name in "abc":
        project.write(f"voc/JPEGImages/{name}.jpg", noise(seed=ord(name)))
        project.write(f"voc/Annotations/{name}.xml", voc_xml(f"{name}.jpg", []))
    for name, text in lists.items():
        project.write(f"voc/{name}.txt", text)


LISTS = {
    "segmentation": {"ImageSets/Segmentation/train": "a\nb", "ImageSets/Segmentation/val": "c", "ImageSets/Main/x": ""},
    "layout": {"ImageSets/Layout/train": "a  1\na  2\nb  3", "ImageSets/Layout/val": "c  2"},
    "a list a class": {
        "ImageSets/Main/cat_train": "a.jpg 1\nb.jpg -1",
        "ImageSets/Main/train_train": "b.jpg 1",
        "ImageSets/Main/train_val": "c.jpg -1",
    },
    "paths": {"ImageSets/Main/Train": "C:\\set\\JPEGImages\\a.jpg\n/set/b.jpg", "ImageSets/Main/Val": "./c.jpg"},
    "in the root": {
        "train_list": "JPEGImages/a.jpg Annotations/a.xml\nJPEGImages/b.jpg Annotations/b.xml",
        "val_list": "JPEGImages/c.jpg Annotations/c.xml",
        "labels": "cat",
    },
}


@pytest.mark.parametrize("lists", LISTS.values(), ids=LISTS)
def test_other_lists_give_splits_too(project, lists):
    write_lists(project, lists)
    dataset = project.build("voc", "voc")
    assert {split: list(by_name(dataset, split)) for split in dataset.result.records} == {
        "train": ["a.jpg", "b.jpg"],
        "val": ["c.jpg"],
    }


@pytest.mark.parametrize(
    ("lists", "words"),
    [({"cat_train": "a 1\nb 1", "dog_val": "a 1"}, "both train and val"), ({"train": "x\ny"}, "name none")],
)
def test_lists_that_give_no_sound_splits(project, lists, words):
    write_lists(project, {f"ImageSets/Main/{name}": text for name, text in lists.items()})
    with pytest.raises(DataError, match=f"{words}.*ignore_splits"):
        project.build("voc", "voc")
    assert project.build("voc", "voc", {"ignore_splits": True}).result.records == {"train": 3}


def test_two_folders_of_annotations_for_the_same_images(project):
    write_lists(project, {"ImageSets/Main/train": "a\nb", "ImageSets/Main/val": "c"})
    project.write("voc/xmls/a.xml", voc_xml("a.jpg", [CAT]))
    with pytest.raises(DataError, match=r"a\.jpg"):
        project.build("voc", "voc")
