import codecs
import io
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_mask

from pictures import all_boxes, by_name, decoded, noise, voc_xml, write_coco
from shardwright.columns.batch import Origin
from shardwright.pipeline.run import make_request
from shardwright.records import ConfigError, DataError
from shardwright.sources import reader_for
from shardwright.sources.box_csv.reader import BoxCsvReader
from shardwright.sources.context import ReadContext
from shardwright.sources.images import grouping
from shardwright.sources.images.annotations import AnnotatedImage, Box, Note, Parsed
from shardwright.sources.images.masks import _rasterise
from shardwright.sources.images.stored import Stored
from shardwright.sources.jsonl import stream as json_stream

CAT = ["cat", 10, 5, 30, 15]
JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=30),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


OBJECTS = st.lists(st.dictionaries(st.just("k"), JSON | st.sampled_from(["},{", "}]", [{}, {}]])))


@given(
    st.dictionaries(st.text(max_size=3), JSON | st.lists(JSON) | OBJECTS),
    st.integers(1, 40) | st.integers(40, 400),
    st.sampled_from([None, 2]),
)
def test_the_json_stream_agrees_with_pythons_parser(document, chunk, indent):
    text = json.dumps(document, indent=indent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_CHUNK", chunk)
        patch.setattr(json_stream, "_TAIL", chunk // 2)
        streamed = [(key, item) for key, items in json_stream.stream_arrays(io.StringIO(text)) for item in items]
        with pytest.raises(ValueError, match="on line"):
            list(json_stream.stream_arrays(io.StringIO(text[:-1])))
    assert repr(streamed) == repr([(k, item) for k, v in json.loads(text).items() if isinstance(v, list) for item in v])


@given(st.lists(st.tuples(st.sampled_from([-1, -2, "c"]), st.integers(0, 3))))
def test_grouping_keeps_the_order_in_memory_and_on_disk(entries):
    """-1 and -2 have one hash."""
    grouped, expected = grouping.Grouping(), {}
    for number, (key, size) in enumerate(entries):
        grouped.add(key, (number,), size * grouping.HELD_BYTES // 4)
        expected.setdefault(key, []).append((number,))
    assert grouped.get(-1) == grouped.take(-1) == expected.pop(-1, [])
    assert grouped.take(-1) == []
    assert list(grouped.take_all()) == list(expected.items())


@given(st.integers(0, 2**32), st.floats(0, 1))
def test_run_lengths_unpack_as_pycocotools_packs_them(seed, density):
    mask = np.asfortranarray(np.random.default_rng(seed).random((50, 70)) < density**4, np.uint8)
    packed = coco_mask.encode(mask)
    assert (_rasterise({"size": packed["size"], "counts": packed["counts"].decode()}, 70, 50) == mask).all()


def test_coco_masks(project):
    expected = np.zeros((20, 40), np.uint8)
    expected[:, 1:3] = 1
    segmentations = [
        [[1, 0, 3, 0, 3, 20, 1, 20], [5, 5, 6, 6]],
        {"size": [20, 40], "counts": [20, 40, 740]},
        {"size": [20, 40], "counts": coco_mask.encode(np.asfortranarray(expected))["counts"].decode()},
    ]
    objects = [{"bbox": [1, 0, 2, 20], "segmentation": one, "area": 39.5} for one in segmentations]
    faulty = [{"size": [20, 40], "counts": [20, 40]}, {"size": [40, 20], "counts": [800]}, [[0, 0, 1e12, 0, 5, 5]]]
    images = {f"{n}.jpg": [{"bbox": [1, 0, 2, 20], "segmentation": one}] for n, one in enumerate(faulty)}
    write_coco(project, {"a.jpg": [*objects, [50, 50, 1, 1], [1, 1, 2, 2]], **images})
    dataset = project.build("coco", "coco.json", {"masks": True}, max_rejects=3)
    (record,) = dataset.records()
    assert [decoded(png)[..., 0].tolist() for png in record["image/object/mask"]] == [expected.tolist()] * 3 + [
        (0 * expected).tolist()
    ]
    assert record["image/object/area"].tolist() == [39.5, 39.5, 39.5, 4]
    assert [one["reason"] for one in dataset.listed()] == ["faulty mask"] * 3
    assert dataset.result.changes == {"box dropped": 1, "empty mask": 1}
    with pytest.raises(DataError, match="no annotation has any"):
        project.build("coco", "coco.json", {"keypoints": True})


def test_coco_references_that_lead_nowhere_lose_nothing(project):
    box = [1, 1, 5, 5]
    write_coco(
        project,
        {
            "a.jpg": [{"segmentation": [[1, 2, 9, 2, 5, 8]], "image_id": "1"}, {"bbox": box, "image_id": 99}],
            "b.jpg": [{"bbox": box, "category_id": 5}],
            "c.jpg": [box],
            "d.jpg": [{"image": {"id": 3}}],
        },
    )
    dataset = project.build("coco", "coco.json", max_rejects=4)
    assert all_boxes(dataset) == {"a.jpg": [["cat", 1, 2, 9, 8]]}
    assert [one["reason"] for one in dataset.listed()] == [
        "unknown category",
        *["image id used twice"] * 2,
        "unknown image id",
    ]


def test_cocos_usual_folders_give_images_and_splits(project):
    for split in ("train", "val"):
        project.write(f"{split}2017/absent.jpg", noise((30 + len(split), 30)))
        write_coco(project, {"absent.jpg": []}, f"annotations/instances_{split}2017.json")
    dataset = project.build("coco", "annotations")
    assert [dataset.column("image/width", split) for split in ("train", "val")] == [[35], [33]]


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


def write_yolo(project):
    for seed, name in enumerate(["train/box", "train/polygon", "train/empty", "train/missing", "val/box"]):
        project.write(f"d/images/{name}.jpg", noise(seed=seed))
    for name in ("train/box", "val/box", "train/orphan"):
        project.write(f"d/labels/{name}.txt", codecs.BOM_UTF8 + b"0 0.5 0.5 0.5 0.5\r\n\r\n")
    project.write("d/labels/train/polygon.txt", "1 0.25 0.5 0.75 0.25 0.5 0.75")
    project.write("d/labels/train/empty.txt", "")


@pytest.mark.parametrize(
    ("path", "description"),
    [
        ("d/data.yaml", "path: ../datasets/gone\ntrain: images/train\nval: [images/val]\nnames: [cat, no]"),
        ("d", "train: /content/x/images/train\nval: val.txt\nnames: {1: no, 0: cat}"),
        ("d", "Train: images/train\nVal: val.txt\nnames: [cat, no]"),
        ("d/labels", "names: [cat, no]"),
        ({"train": "d/labels/train", "val": "d/labels/val"}, "names: [cat, no]"),
    ],
    ids=str,
)
def test_yolo_layouts(project, path, description):
    write_yolo(project)
    project.write("d/data.yaml", description)
    project.write("d/val.txt", "./images/val/box.jpg\n")
    dataset = project.build("yolo", path)
    assert all_boxes(dataset, "train") == {
        "box.jpg": [CAT],
        "polygon.jpg": [["no", *CAT[1:]]],
        "empty.jpg": [],
        "missing.jpg": [],
    }
    assert list(all_boxes(dataset, "val").values()) == [[CAT]]
    assert dataset.result.changes == {"label file empty": 1, "label file missing": 1, "label file without an image": 1}


def test_yolo_splits_that_share_a_folder_of_images(project):
    for name, split in (("a", "train"), ("b", "val"), ("c", None)):
        project.write(f"all/{name}.jpg", noise(seed=ord(name)))
        if split:
            project.write(f"{split}/{name}.txt", "0 0.5 0.5 0.5 0.5")
    dataset = project.build("yolo", {"train": "train", "val": "val"}, {"images": "all", "names": ["cat"]})
    assert (list(by_name(dataset, "train")), list(by_name(dataset, "val"))) == (["a.jpg", "c.jpg"], ["b.jpg"])


def test_yolo_rows(project):
    rows = {
        "scored": "0 .5 .5 .5 .5 0.9\n0 .5 .5 .1 .1 0.2",
        "class": "7 .5 .5 .5 .5",
        "short": "0 .5 .5",
        "fine": "0.0 .5 .5 .5 .5",
    }
    for name, text in rows.items():
        project.write(f"d/{name}.jpg", noise())
        project.write(f"d/{name}.txt", text)
    with pytest.raises(ConfigError, match=r"source\.names"):
        project.build("yolo", "d")
    project.write("d/classes.txt", "cat\n")
    with pytest.raises(DataError, match=r"6 columns on line 1.*confidence column.*source.confidence: ignore"):
        project.build("yolo", "d")
    dataset = project.build("yolo", "d", {"confidence": 0.5}, max_rejects=2)
    assert all_boxes(dataset) == {"fine.jpg": [CAT], "scored.jpg": [CAT]}
    assert [one["reason"] for one in dataset.listed()] == ["class has no name", "faulty row"]
    assert len(all_boxes(project.build("yolo", "d", {"confidence": "ignore"}, max_rejects=2))["scored.jpg"]) == 2


def test_a_yolo_pose_row_is_not_taken_for_a_polygon(project):
    project.write("d/images/a.jpg", noise())
    project.write("d/labels/a.txt", "0 .5 .5 .5 .5 .1 .1 .9 .9")
    project.write("d/data.yaml", "train: images\nkpt_shape: [2, 2]\nnames: [cat]")
    assert all_boxes(project.build("yolo", "d", {"names": ["cat"]})) == {"a.jpg": [CAT]}


TABLES = {
    "any order": ("ymax,class,xmin,filename,width,height,xmax,ymin\n15,cat,10,a.jpg,40,20,30,5", {}),
    "width and height": ("Image Name;Label;X;Y;Width;Height\r\na.jpg;cat;10,0;5;20;10\r\n", {}),
    "both sizes": ("image,label,width,height,x,y,w,h\na.jpg,cat,40,20,10,5,20,10", {}),
    "centres in fractions": ("file,name,cx,cy,w,h\na.jpg,cat,0.5,0.5,0.5,0.5", {}),
    "x0 and x1": ("path,x0,y0,x1,y1,category\na.jpg,10,5,30,15,cat", {}),
    "Open Images": (
        'ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf\na,x,cat,1,"0,25",0.75,0.25,0.75,1',
        {},
    ),
    "no header": ("a.jpg,10,5,30,15,cat", {}),
    "no header, class first": ("a.jpg,cat,10,5,30,15\n./a.jpg,NA,NA,NA,NA,NA", {}),
    "one cell": ('image_id,label,bbox\na,cat,"[10, 5, 20, 10]"', {"box_format": "xywh"}),
    "mapped": (
        "p,q,r,s,t,u\na.jpg,cat,10,5,20,10",
        {"columns": dict(zip(["image", "label", "xmin", "ymin", "width", "height"], "pqrstu", strict=True))},
    ),
}


@pytest.mark.parametrize(("text", "source"), TABLES.values(), ids=TABLES)
def test_box_tables(project, text, source):
    project.write("images/a.jpg", noise())
    project.write("boxes.csv", text)
    assert all_boxes(project.build("box_csv", "boxes.csv", source)) == {"a.jpg": [CAT]}


def test_box_rows_are_grouped_by_image(project):
    for name in "abcde":
        project.write(f"{name}.jpg", noise())
    rows = [
        "a.jpg,cat,10,5,30,15",
        "b.jpg,,,,,",
        "c.jpg,cat,1,2",
        'd.jpg,cat,"1,234",1,5,5',
        "e.jpg,,1,1,5,5",
        "a.jpg,007,10,5,30,15",
    ]
    project.write("boxes.csv", "\n".join(["image,label,xmin,ymin,xmax,ymax", *rows]))
    dataset = project.build("box_csv", "boxes.csv", max_rejects=3)
    assert all_boxes(dataset) == {"a.jpg": [CAT, ["007", *CAT[1:]]], "b.jpg": []}
    assert [(one["row"], one["reason"]) for one in dataset.listed()] == [
        (4, "faulty row"),
        (5, "ambiguous number"),
        (6, "faulty class name"),
    ]


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("image,label,p,q,r,s", "recognised as the box"),
        ("image,species,x1,y1,x2,y2", "recognised as the class"),
        ("image,label,bbox", "box_format"),
        ("a.jpg,0,1,2,3,4", "Add a header"),
        ("image,width,height,label,x,y,width,height", "twice"),
    ],
)
def test_a_table_that_is_not_understood_names_the_option(project, header, expected):
    project.write("boxes.csv", header)
    with pytest.raises(DataError, match=expected):
        project.build("box_csv", "boxes.csv")


def test_image_folders(project):
    files = {"train/cat/a.png": "L", "train/dog/deep/b": "RGB", "val/dog/c.png": "P"}
    for seed, (name, mode) in enumerate(files.items()):
        project.write(f"d/{name}", noise(seed=seed, kind="PNG", mode=mode))
    project.write("d/train/cat/notes.txt", "text")
    project.write("d/train/stray.png", noise(kind="PNG"))
    dataset = project.build("image_folder", "d", max_rejects=1)
    assert (dataset.column("label"), dataset.column("image/class/text", "val")) == ([0, 1], [b"dog"])
    assert dataset.column("image/encoded")[0] == project.path("d/train/cat/a.png").read_bytes()
    assert (dataset.listed()[0]["reason"], dataset.result.changes) == ("no class", {"file is not an image": 1})

    dataset = project.build("image_folder", "d/train", {"decode": True}, max_rejects=1)
    assert dataset.features["image"]["encoding"] == "raw"
    assert dataset.column("image") == [
        np.asarray(Image.open(project.path(f"d/{name}"))).tolist() for name in list(files)[:2]
    ]


def test_split_folders_are_not_taken_for_classes(project):
    for seed, name in enumerate(
        ["training_set/training_set/cat/a.jpg", "training_set/training_set/dog/b.jpg", "test_set/cat/c.jpg"]
    ):
        project.write(f"top/d/{name}", noise(seed=seed))
    project.write("top/d/meta/classes.txt", "")
    dataset = project.build("image_folder", "top/d")
    assert (dataset.result.records, dataset.manifest["labels"]) == ({"test": 1, "training": 2}, {"cat": 0, "dog": 1})
    with pytest.raises(ConfigError, match="would be the only class"):
        project.build("image_folder", "top")


def test_voc_files_keep_to_their_own_images(project):
    for name, width in {"a": 31, "x/a": 32, "unannotated": 33}.items():
        project.write(f"d/{name}.jpg", noise((width, 20)))
    for name in ("a", "x/a", "b"):
        project.write(f"d/{name}.xml", voc_xml("a.jpg", [], (0, 0)))
    for source in ({"images": "d"}, {}):
        dataset = project.build("voc", "d", source, max_rejects=1)
        assert (dataset.column("image/width"), dataset.listed()[0]["file"]) == ([31, 32], "d/b.xml")
    assert dataset.result.changes["image with no XML of its name"] == 1


def test_polygons_in_fractions(project):
    write_coco(
        project,
        {
            "a.jpg": [
                {"bbox": [0.25, 0.25, 0.5, 0.5], "segmentation": [[0.25, 0.25, 0.75, 0.25, 0.75, 0.75, 0.25, 0.75]]}
            ]
        },
    )
    (record,) = project.build("coco", "coco.json", {"masks": True, "units": "fractions"}).records()
    assert decoded(record["image/object/mask"][0]).sum() == 200


@pytest.mark.parametrize(("form", "path"), [("voc", "d"), ("yolo", "d"), ("box_csv", "tables")])
def test_no_input_or_range_grows_with_the_dataset(project, form, path):
    project.write("d/a.jpg", noise())
    project.write("d/a.xml", voc_xml("a.jpg", []))
    project.write("d/a.txt", "")
    project.write("d/classes.txt", "cat")
    for number in range(100):
        project.write(f"d/{number}.jpg", b"")
        project.write(f"d/no image {number}.txt", "")
        project.write(f"tables/{number}.csv", f"image,xmin,ymin,xmax,ymax\n{number}.jpg,1,1,5,5")
    project.write("c.json", json.dumps({"source": {"format": form, "path": path}, "output": "out"}))
    reader = reader_for(ReadContext(make_request(project.path("c.json")), "version", str(project.path("scratch")), ""))
    inputs = reader.find_inputs()
    assert max(len(pickle.dumps(one)) for one in (*inputs, *reader.cut_group(inputs))) < 1500


@pytest.mark.parametrize("odd", ["a\udce9.jpg", 2**70, float("inf")])
def test_annotations_are_stored_whatever_their_names_and_numbers(tmp_path, odd):
    box = Box("cat", "line 1", (1.5, 2, 3, 4), "xyxy", segmentation=[[odd]])
    items = [
        AnnotatedImage(origin=Origin("a", "a", "file"), name=str(odd), split=None, boxes=[box]),
        Note("a", "b", "c"),
    ]
    assert list(Stored.of(items, str(tmp_path / "items"), list[Parsed])) == items


def test_many_tables_of_boxes_have_one_short_fingerprint(project, monkeypatch):
    for number in range(70):
        project.write(f"d/{number}.csv", f"image,xmin,ymin,xmax,ymax,width,height\n{number}.jpg,1,1,5,5,40,20")
    seen, parse = [], BoxCsvReader.parse
    monkeypatch.setattr(BoxCsvReader, "parse", lambda self, file: seen.append(file) or parse(self, file))
    assert len(project.build(source={"format": "box_csv", "path": "d", "images": False}).column("image/width")) == 70
    assert seen[0].fingerprint and len(pickle.dumps(seen[0])) < 1500


def test_two_sources_may_give_one_class_different_numbers(project):
    for folder, number in (("a", 0), ("b", 1)):
        project.write(f"{folder}/{folder}.jpg", noise(seed=number))
        project.write(f"{folder}/{folder}.txt", f"{number} 0.5 0.5 0.2 0.2")
    names = {"a": ["cat", "dog"], "b": ["dog", "cat"]}
    dataset = project.build([{"format": "yolo", "path": path, "names": own} for path, own in names.items()])
    assert dataset.manifest["labels"] == {"cat": 1, "dog": 2}
