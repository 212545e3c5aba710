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


def test_voc_is_parsed_by_tag(project):
    person = (
        "<object><part><name>head</name><bndbox><xmin>0</xmin><ymin>0</ymin><xmax>1</xmax><ymax>1</ymax></bndbox></part>"
        "<bndbox><ymax>50</ymax><xmax> 9 </xmax><ymin>45.7</ymin><xmin>2,5</xmin></bndbox>"
        "<name> person </name><difficult>1</difficult><truncated>Unspecified</truncated></object>"
    )
    for name, size in (("a", (0, 0)), ("b", (99, 99))):
        project.write(f"d/{name}.jpg", noise((60, 60)))
        project.write(f"d/{name}.xml", voc_xml(f"{name}.jpg", [person], size))
    dataset = project.build("voc", "d")
    assert all_boxes(dataset)["a.jpg"] == [["person", 2.5, 45.7, 9, 50]]
    assert [dataset.column(f"image/{key}") for key in ("object/difficult", "object/truncated", "width")] == [
        [[1]] * 2,
        [[0]] * 2,
        [60] * 2,
    ]
    assert dataset.result.changes == {"size differs from the annotation's": 2}


def test_voc_in_any_encoding(project):
    encodings = ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "gbk", "shift_jis", "euc-kr"]
    for encoding in encodings:
        project.write(f"d/{encoding}.jpg", noise())
        text = f'<?xml version="1.0" encoding="{encoding}"?>' + voc_xml(f"{encoding}.jpg", [("犬", 1, 1, 5, 5)])
        project.write(f"d/{encoding}.xml", text.encode(encoding))
    for name, content in {
        "undeclared": voc_xml("utf-8.jpg", [("汽车", 1, 1, 5, 5)]).encode("gbk"),
        "entity": '<!DOCTYPE a [<!ENTITY e "cat">]>' + voc_xml("utf-8.jpg", [("&e;", 1, 1, 5, 5)]),
        "cut": "<annotation>",
    }.items():
        project.write(f"d/{name}.xml", content)
    dataset = project.build("voc", "d", max_rejects=3)
    assert all_boxes(dataset) == {f"{encoding}.jpg": [["犬", 1, 1, 5, 5]] for encoding in encodings}
    assert [one["reason"] for one in dataset.listed()] == ["not VOC XML", "not VOC XML", "faulty class name"]


def test_a_voc_filename_that_is_not_the_images(project):
    sizes = {"a": 31, "copy": 32, "renamed": 33, "other": 34}
    for name, width in sizes.items():
        project.write(f"JPEGImages/{name}.jpg", noise((width, 20)))
    for name, written in {"a": "a.png", "copy": "a.jpg", "renamed": "IMG_1.jpg", "x": "other.jpg"}.items():
        project.write(f"Annotations/{name}.xml", voc_xml(written, []))
    dataset = project.build("voc", "Annotations")
    assert dataset.column("image/width") == list(sizes.values())
    assert dataset.column("image/filename") == [f"{name}.jpg".encode() for name in sizes]
    assert dataset.result.changes["image found under another name"] == 3


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        (
            {"train": "a", "val": "b", "trainval": "a\nb\nc", "cat_train": "a 1\nb -1"},
            {"train": "a", "val": "b", "unlisted": "cd"},
        ),
        ({"train": "a", "trainval": "a\nb", "test": "c\r\nd.jpg\r\nabsent"}, {"train": "a", "val": "b", "test": "cd"}),
        ({"trainval": "a\nb\nc", "test": "d"}, {"trainval": "abc", "test": "d"}),
    ],
)
def test_voc_image_sets(project, lists, expected):
    for name in "abcd":
        project.write(f"voc/JPEGImages/{name}.jpg", noise(seed=ord(name)))
        project.write(f"voc/Annotations/{name}.xml", voc_xml(f"{name}.jpg", []))
    for name, text in lists.items():
        project.write(f"voc/ImageSets/Main/{name}.txt", text)
    dataset = project.build("voc", "voc")
    assert {split: "".join(name[0] for name in by_name(dataset, split)) for split in dataset.result.records} == expected
    assert dataset.result.changes.get("in no ImageSets list", 0) == len(expected.get("unlisted", ""))
    assert dataset.result.changes.get("listed, but not annotated", 0) == ("absent" in str(lists))
    assert project.build("voc", "voc", {"ignore_splits": True}).result.records == {"train": 4}


def test_voc_files_keep_to_their_own_images(project):
    for name, width in {"a": 31, "x/a": 32, "unannotated": 33}.items():
        project.write(f"d/{name}.jpg", noise((width, 20)))
    for name in ("a", "x/a", "b"):
        project.write(f"d/{name}.xml", voc_xml("a.jpg", [], (0, 0)))
    for source in ({"images": "d"}, {}):
        dataset = project.build("voc", "d", source, max_rejects=1)
        assert (dataset.column("image/width"), dataset.listed()[0]["file"]) == ([31, 32], "d/b.xml")
    assert dataset.result.changes["image with no XML of its name"] == 1
