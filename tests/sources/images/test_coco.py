"""What tools add to COCO's format, and how they stray from it."""

import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

from pictures import all_boxes, by_name, decoded, noise, write_coco
from shardwright.records import DataError, load
from shardwright.sources.images.masks import _rasterise
from support import messages_in

BOX, CAT = [10, 5, 20, 10], ["cat", 10, 5, 30, 15]
DIAMOND = [[10, 10, 20, 5, 30, 10, 20, 15]]
RUNS = {"size": [20, 40], "counts": [20, 40, 740]}


def test_what_alters_a_box(project):
    annotations = {
        "turned": {"bbox": [15, 0, 10, 20], "attributes": {"rotation": 90.0, "occluded": False}},
        "not turned": {"bbox": BOX, "attributes": {"rotation": 0.0}, "angle": 0, "ignore": 0, "score": "1.0"},
        "own attribute": {"bbox": BOX, "attributes": {"rotation": "left"}},
        "turned outline": {"bbox": [15, 0, 10, 20], "attributes": {"rotation": 30}, "segmentation": DIAMOND},
        "turned mask": {"bbox": BOX, "attributes": {"rotation": 30}, "segmentation": RUNS},
        "corners": {"bbox": [10, 5, 30, 15], "bbox_mode": 0},
        "named mode": {"bbox": BOX, "bbox_mode": "BoxMode.XYWH_ABS"},
        "turned mode": {"bbox": [20, 10, 10, 20, -90], "bbox_mode": 4},
        "five and a polygon": {"bbox": [20, 10, 10, 20, 1.57], "segmentation": DIAMOND},
        "eight": {"bbox": DIAMOND[0]},
        "zeros and a polygon": {"bbox": [0, 0, 0, 0], "segmentation": DIAMOND},
        "text": {"bbox": ["\uff11\uff10", " 5", "20,0", "1e1"]},
        "panoptic": {"file_name": "a.png", "segments_info": [{"id": 9, "category_id": 1, "bbox": BOX, "area": 7}]},
    }
    write_coco(project, {f"{name}.jpg": [one] for name, one in annotations.items()})
    assert all_boxes(project.build("coco", "coco.json")) == {f"{name}.jpg": [CAT] for name in annotations}


def test_what_is_no_box_rejects_its_record(project):
    reasons = [
        ({"bbox": [*BOX, 0.3]}, "not a box"),
        ({"bbox": "10,5,20,10"}, "not a box"),
        ({"bbox": {"x": 10}}, "not a box"),
        ({"bbox": ["12 px", 5, 20, 10]}, "not a number"),
        ({"bbox": [10, "#REF!", 20, 10]}, "not a number"),
        ({"bbox": [None, 5, 20, 10]}, "not a number"),
        ({"box": BOX}, "object without a box"),
        ({"bbox": [], "segmentation": RUNS}, "object without a box"),
    ]
    images = {f"{n}.jpg": [BOX, one] for n, (one, _) in enumerate(reasons)}
    write_coco(project, images | {"nan.jpg": [BOX, [float("nan"), 1, 2, 3], {"bbox": []}]})
    dataset = project.build("coco", "coco.json", max_rejects=len(reasons))
    assert [one["reason"] for one in dataset.listed()] == [reason for _, reason in reasons]
    assert (all_boxes(dataset), dataset.result.changes) == ({"nan.jpg": [CAT]}, {"box dropped": 2})


@pytest.mark.parametrize(
    ("extra", "words", "remedy", "boxes"),
    [
        ({"angle": 0.4}, "annotation 0: the annotations' key angle turns a box", {"ignore": "angle"}, [CAT]),
        ({"score": 0.4}, r"marks a model's guesses\. Set `source.confidence`", {"confidence": 0.3}, [CAT]),
        ({"score": 0.4}, "a model's guesses", {"confidence": 0.5}, []),
        ({"bboxes": [BOX]}, "holds further boxes", {"ignore": "bboxes"}, [CAT]),
        ({"bbox_mode": 3}, "source.box_format", {"box_format": "xywh"}, [CAT]),
        ({"image": {"objects": [BOX]}}, "the images' key objects holds objects", {"ignore": "objects"}, []),
    ],
)
def test_a_key_that_could_change_the_meaning_stops_the_build(project, extra, words, remedy, boxes):
    write_coco(project, {"a.jpg": [{"bbox": BOX, **extra}]})
    with pytest.raises(DataError, match=words):
        project.build("coco", "coco.json")
    assert all_boxes(project.build("coco", "coco.json", remedy)) == {"a.jpg": boxes}


def test_flags_are_stored_and_the_rest_is_counted(project):
    extras = [
        {"ignore": 1},
        {"attributes": {"difficult": True, "mood": "calm"}},
        {"isfake": 1, "segmentation": DIAMOND},
    ]
    write_coco(project, {"a.jpg": [{"bbox": BOX, **extra} for extra in extras]})
    dataset = project.build("coco", "coco.json")
    assert [dataset.column(f"image/object/{key}") for key in ("is_crowd", "difficult")] == [[[1, 0, 0]], [[0, 1, 0]]]
    assert all(word in str(dataset.result.passed_over) for word in ("attribute mood", "key isfake", "segmentation"))
    assert project.build("coco", "coco.json", {"ignore": "ignore"}).column("image/object/is_crowd") == [[0, 0, 0]]


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ([{"image_id": 1, "bbox": BOX, "score": 0.5}], "as a model's results are"),
        ({"images": [{"id": 1}], "annotations": {"1": {"bbox": BOX}}}, "not in a list named `annotations`"),
        ({"images": [{"id": 1}], "annotation": [{"bbox": BOX}]}, "not in a list named `annotations`"),
        ({"images": [{"id": 1}], "annotations": [{"image_id": 1, "caption": "A cat."}]}, "captions, not boxes"),
    ],
)
def test_files_of_other_kinds_are_named(project, document, words):
    project.write("coco.json", json.dumps(document))
    with pytest.raises(DataError, match=words):
        project.build("coco", "coco.json")


def test_of_the_files_for_each_task_one_is_read(project):
    write_coco(project, {"a.jpg": [BOX, BOX]}, "d/instances_val2017.json")
    write_coco(project, {"a.jpg": [{"bbox": BOX, "keypoints": [12, 6, 2]}]}, "d/person_keypoints_val2017.json")
    write_coco(project, {"a.jpg": [{"caption": "A cat."}]}, "d/captions_val2017.json")
    assert project.build("coco", "d").column("bbox") == [[CAT[1:]] * 2]
    assert project.build("coco", "d", {"keypoints": True}).column("keypoints") == [[[[12, 6, 2]]]]


def test_an_image_with_several_entries_has_the_boxes_of_all(project):
    project.write("a.jpg", noise())
    boxes = {1: BOX, 2: [1, 1, 2, 2], 3: BOX}
    document = {
        "images": [{"id": number, "file_name": "a.jpg"} for number in (1, 1, 2, 3)],
        "annotations": [{"image_id": number, "category_id": 1, "bbox": box} for number, box in boxes.items()],
        "categories": [{"id": 1, "name": "cat"}],
    }
    project.write("coco.json", json.dumps(document))
    assert project.build("coco", "coco.json").column("bbox") == [[CAT[1:], [1, 1, 3, 3]]]


def test_keypoints_are_under_the_object_detection_apis_keys(project):
    write_coco(project, {"a.jpg": [{"bbox": BOX, "keypoints": [10, 5, 2, 7, 7, 0, 30, 15, 1]}, BOX], "b.jpg": []})
    document = json.loads(project.path("coco.json").read_text())
    document["categories"][0]["keypoints"] = ["nose", "paw", "tail"]
    project.write("coco.json", json.dumps(document))
    dataset = project.build("coco", "coco.json", {"keypoints": True})
    expected = {
        "x": [0.25, 0, 0.75, 0, 0, 0],
        "y": [0.25, 0, 0.75, 0, 0, 0],
        "visibility": [2, 0, 1, 0, 0, 0],
        "num": [2, 0],
        "text": [b"nose", b"paw", b"tail"] * 2,
    }
    stored = tf.train.Example.FromString(next(messages_in(dataset.shards()[0].read_bytes()))).features.feature
    lists = {key: stored[f"image/object/keypoint/{key}"] for key in expected}
    assert {key: list(getattr(one, one.WhichOneof("kind")).value) for key, one in lists.items()} == expected
    assert by_name(dataset)["b.jpg"]["image/object/keypoint/x"].shape == (0, 3)
    assert next(iter(load(dataset.folder, batch_size=2)))["image/object/keypoint/text"].shape == (2, 2, 3)


@pytest.mark.parametrize("other", ["cars.json", "copy/cars.json"])
@pytest.mark.parametrize("are_two_sources", [False, True])
def test_an_image_whose_boxes_are_in_two_files_is_refused(project, small_ranges, other, are_two_sources):
    write_coco(project, {"b.jpg": [], "a.jpg": [BOX]}, "people.json")
    write_coco(project, {"c.jpg": [], "a.jpg": [[1, 1, 2, 2]]}, other)
    paths = ["people.json", other] if are_two_sources else [["people.json", other]]
    sources = [{"format": "coco", "path": path} for path in paths]
    with pytest.raises(
        DataError, match=rf"1 image would have several .* a\.jpg is annotated in people\.json and in {other}"
    ):
        project.build(sources)
    assert project.build([one | {"ignore": "repeated images"} for one in sources]).result.records == {"train": 4}


def test_an_image_that_is_given_twice_alike_has_one_record(project, incremental):
    write_coco(project, {"a.jpg": [BOX], "b.jpg": []}, "first.json")
    write_coco(project, {"a.jpg": [BOX], "c.jpg": []}, "second.json")
    for names in ([b"a.jpg", b"b.jpg", b"c.jpg"], [b"a.jpg", b"b.jpg", b"d.jpg"]):
        dataset = project.build("coco", ["first.json", "second.json"])
        assert (dataset.column("image/filename"), dataset.result.changes) == (names, {"image given again": 1})
        write_coco(project, {"a.jpg": [BOX], "d.jpg": []}, "second.json")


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
