import gc
import math

import numpy as np
import pytest

from pictures import all_boxes, by_name, noise, write_coco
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
        assert not [one for one in gc.get_objects() if type(one).__name__ in ("RecordMaker", "_Pending")]
    finally:
        gc.enable()
