import gc
import math

import numpy as np
import pytest

from pictures import all_boxes, by_name, decoded, extent, noise, voc_xml, write_coco
from shardwright.records import DataError

GOOD = [2, 2, 10, 10]
FAULTY = {
    "zero.jpg": [GOOD, [0, 0, 0, 0]],
    "reversed.jpg": [GOOD, [9, 1, -7, 5]],
    "nan.jpg": [GOOD, [1, 1, math.nan, 5]],
    "short.jpg": [GOOD, [1, 1, 5]],
    "outside.jpg": [GOOD, [50, 1, 5, 5]],
    "overhang.jpg": [GOOD, [30, -1, 12, 6]],
    "none.jpg": [],
}


def test_boxes_are_dropped_or_clipped_and_each_change_is_listed(project):
    write_coco(project, FAULTY)
    dataset = project.build("coco", "coco.json")
    good = ["cat", 2, 2, 12, 12]
    assert all_boxes(dataset) == {name: [good] for name in FAULTY} | {
        "overhang.jpg": [good, ["cat", 30, 0, 40, 5]],
        "none.jpg": [],
    }
    assert by_name(dataset)["none.jpg"]["bbox"].shape == (0, 4)
    assert by_name(dataset)["overhang.jpg"]["image/object/area"].tolist() == [100, 50]
    assert dataset.result.changes == {"box clipped": 1, "box dropped": 5}
    assert [(one["file"], one["image"], one["object"]) for one in dataset.listed("changes")] == [
        ("coco.json", name, f"annotation {2 * number + 1}") for number, name in enumerate(list(FAULTY)[:6])
    ]


@pytest.mark.parametrize(
    ("option", "rejected"),
    [("empty_boxes", list(FAULTY)[:5]), ("overhanging_boxes", ["outside.jpg", "overhang.jpg"])],
)
def test_options_reject_the_record_instead(project, option, rejected):
    write_coco(project, FAULTY)
    dataset = project.build("coco", "coco.json", max_rejects=9, **{option: "reject"})
    assert [one["image"] for one in dataset.listed()] == rejected


def test_fractions_where_pixels_belong(project):
    write_coco(project, {"a.jpg": [[0.25, 0.5, 0.5, 0.25]]})
    with pytest.raises(DataError, match=r"look like fractions where pixels belong.*source.units: fractions"):
        project.build("coco", "coco.json", max_rejects="100%")
    assert all_boxes(project.build("coco", "coco.json", {"units": "fractions"})) == {"a.jpg": [["cat", 10, 10, 30, 15]]}


def test_pixels_where_fractions_belong(project):
    project.write("d/a.jpg", noise())
    project.write("d/a.txt", "0 20 10 8 4")
    with pytest.raises(DataError, match=r"look like pixels where fractions belong.*source.units: pixels"):
        project.build("yolo", "d", {"names": ["cat"]})
    assert all_boxes(project.build("yolo", "d", {"names": ["cat"], "units": "pixels"})) == {
        "a.jpg": [["cat", 16, 8, 24, 12]]
    }


def test_one_file_in_other_units_is_rejected_not_clipped(project):
    write_coco(project, {"a.jpg": [GOOD] * 3, "b.jpg": [[0.25, 0.5, 0.5, 0.25]]})
    assert project.build("coco", "coco.json", max_rejects=1).listed()[0]["reason"] == "wrong units"


@pytest.mark.parametrize("layout", ["xyxy", "yxhw", "cxcywh"])
def test_numbers_in_another_order_stop_the_build(project, layout):
    random = np.random.default_rng(0)
    corners = [
        np.sort([random.choice(41, 2, False), random.choice(21, 2, False)]).T.ravel().tolist() for _ in range(40)
    ]
    spell = {
        "xyxy": lambda a, b, c, d: [a, b, c, d],
        "yxhw": lambda a, b, c, d: [b, a, d - b, c - a],
        "cxcywh": lambda a, b, c, d: [(a + c) / 2, (b + d) / 2, c - a, d - b],
    }[layout]
    write_coco(project, {"a.jpg": [spell(*box) for box in [*corners, [30, 5, 43, 9]]]})
    with pytest.raises(DataError, match=f"source.box_format: {layout}"):
        project.build("coco", "coco.json")
    assert all_boxes(project.build("coco", "coco.json", {"box_format": layout}))["a.jpg"] == [
        ["cat", *box] for box in [*corners, [30, 5, 40, 9]]
    ]


def test_boxes_drawn_on_larger_images_stop_the_build(project):
    write_coco(project, {"a.jpg": [[100 + n, 100, 30, 30] for n in range(5)] + [GOOD]})
    with pytest.raises(DataError, match=r"5 of 6 boxes lie wholly outside.*trust_boxes"):
        project.build("coco", "coco.json")
    assert project.build("coco", "coco.json", trust_boxes=True).result.changes == {"box dropped": 5}


def test_a_common_small_overhang_does_not(project):
    write_coco(project, {"a.jpg": [[n, 1, 40.5 - n, 5] for n in range(20)]})
    assert project.build("coco", "coco.json").result.changes == {"box clipped": 20}


def test_nor_do_a_few_that_another_order_would_fit(project):
    write_coco(project, {"a.jpg": [[10 + n, 15, 4, 5.8 if n < 4 else 4] for n in range(20)]})
    assert project.build("coco", "coco.json").result.changes == {"box clipped": 4}


def test_boxes_that_all_have_no_area_do(project):
    write_coco(project, {"a.jpg": [[n, 3, 0, 0] for n in range(10)]})
    with pytest.raises(DataError, match="10 of 10 boxes have no area"):
        project.build("coco", "coco.json")


def test_a_rejected_image_does_not_hold_its_batch_in_memory(project):
    write_coco(project, {"a.jpg": [[30, 5, 11, 10]], "b.jpg": [{"bbox": [1, 1, 5, 5], "category_id": 9}], "c.jpg": []})
    gc.collect()
    gc.disable()
    try:
        assert project.build("coco", "coco.json", overhanging_boxes="reject", max_rejects=2).result.rejected == 2
        assert not [one for one in gc.get_objects() if type(one).__name__ in ("RecordMaker", "Pending")]
    finally:
        gc.enable()


def write_sized(project, images):
    """Each image is 100 x 50, and is given as the size that its annotation states and its box."""
    for name in images:
        project.write(name, noise((100, 50)))
    write_coco(project, {name: [{"image": {"width": w, "height": h}}, box] for name, ((w, h), box) in images.items()})


SMALL, BEYOND = [20, 10, 20, 10], [100, 40, 60, 30]


def test_boxes_masks_and_keypoints_follow_an_image_that_was_resized(project):
    runs = {"size": [100, 200], "counts": [20 * 100 + 10, *[30, 70] * 59, 30, 60 + 120 * 100]}
    outlines = [[[20, 10, 80, 10, 80, 40, 20, 40]], runs]
    objects = [{"bbox": [20, 10, 60, 30], "segmentation": one, "keypoints": [40, 20, 2]} for one in outlines]
    for number in range(10):
        project.write(f"{number}.jpg", noise((200, 100) if number else (100, 50)))
    write_coco(project, {f"{n}.jpg": [{"image": {"width": 200, "height": 100}}, *objects] for n in range(10)})
    dataset = project.build("coco", "coco.json", {"masks": True, "keypoints": True})
    resized, other = by_name(dataset)["0.jpg"], by_name(dataset)["1.jpg"]
    assert resized["bbox"].tolist() == [[10, 5, 40, 20]] * 2 and other["bbox"].tolist() == [[20, 10, 80, 40]] * 2
    assert [extent(decoded(mask)) for mask in resized["image/object/mask"]] == [[10, 5, 40, 20]] * 2
    assert (resized["keypoints"][0].tolist(), resized["image/object/area"][0]) == ([[20, 10, 2]], 450)
    assert [one["message"] for one in dataset.listed("changes")] == [
        "0.jpg is 100 x 50, but its annotation says 200 x 100. Its boxes are scaled to it."
    ]


@pytest.mark.parametrize(
    ("stated", "box", "expected"),
    [
        ((50, 25), SMALL, [40, 20, 80, 40]),  # enlarged
        ((400, 201), [200, 0, 100, 201], [50, 0, 75, 50]),  # a side was rounded
        ((200, 200), BEYOND, [50, 10, 80, 17.5]),  # stretched, as only the box shows
        ((0, 0), SMALL, [20, 10, 40, 20]),
        ((1, 1), SMALL, [20, 10, 40, 20]),
        ((101, 51), SMALL, [20, 10, 40, 20]),
        ((50, 25), [60, 10, 30, 30], [60, 10, 90, 40]),
        ((50, 100), [60, 10, 30, 30], [60, 10, 90, 40]),
    ],
)
def test_the_boxes_show_whether_a_stated_size_was_ever_true(project, stated, box, expected):
    write_sized(project, {"a.jpg": (stated, box)})
    dataset = project.build("coco", "coco.json")
    assert all_boxes(dataset) == {"a.jpg": [["cat", *expected]]}
    assert dataset.result.changes == {"size differs from the annotation's": 1}


@pytest.mark.parametrize(
    ("images", "scaled"),
    [
        ([((80, 80), SMALL)], [25, 6.25, 50, 12.5]),
        ([((500, 400), SMALL)], [4, 1.25, 8, 2.5]),
        ([((50, 100), SMALL)], [40, 5, 80, 10]),
        ([((100, 100), SMALL)], [20, 5, 40, 10]),
        ([((50, 25), SMALL), ((50, 25), [60, 10, 30, 30])], [40, 20, 80, 40]),
        ([((400, 400), SMALL), ((400, 400), BEYOND)], [5, 1.25, 10, 2.5]),
        ([((200, 100), SMALL)] * 20, [10, 5, 20, 10]),
    ],
    ids=["other proportions", "far larger", "swapped", "cropped", "a placeholder", "all stretched", "boxes scaled too"],
)
def test_a_size_that_the_boxes_do_not_settle_needs_the_key(project, images, scaled):
    write_sized(project, {f"{number}.jpg": image for number, image in enumerate(images)})
    with pytest.raises(DataError, match=r"(?s)0\.jpg.*`size_mismatch: scale`.*`size_mismatch: keep`"):
        project.build("coco", "coco.json")
    for choice, expected in (("scale", scaled), ("keep", [20, 10, 40, 20])):
        assert all_boxes(project.build("coco", "coco.json", size_mismatch=choice))["0.jpg"] == [["cat", *expected]]


def test_a_voc_size_that_is_not_the_images_is_measured_and_listed(project):
    for name, size in (("a", (0, 20)), ("b", (500, 375)), ("c", (50, 40)), ("d", (40, 40))):
        project.write(f"d/{name}.jpg", noise())
        project.write(f"d/{name}.xml", voc_xml(f"{name}.jpg", [("cat", 2, 3, 30, 15)], size))
    dataset = project.build("voc", "d")
    assert list(all_boxes(dataset).values()) == [[["cat", 2, 3, 30, 15]]] * 4
    assert (dataset.column("image/width"), len(dataset.listed("changes"))) == ([40] * 4, 4)
    project.write("d/b.jpg", noise((224, 224)))
    project.write("d/b.xml", voc_xml("b.jpg", [("cat", 2, 3, 30, 15)], (1920, 1080)))
    with pytest.raises(DataError, match=r"is 224 x 224.*`size_mismatch: scale`"):
        project.build("voc", "d")
