"""Each gate refuses its fault, says what moved, and leaves LATEST alone."""

import os
import time

import numpy as np
import pytest

from pictures import noise
from shardwright.records import ConfigError, DataError
from shardwright.records.statistics import Distribution

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("incremental")]

FEATURES = {"x": "float32", "label": {"classes": "auto"}, "tokens": {"dtype": "int64", "shape": [None]}}
GATES = {
    "max_count_drop": "10%",
    "max_reject_rise": "1%",
    "keep_classes": True,
    "max_class_drift": 0.1,
    "max_drift": {"x": 0.2, "tokens": "20%"},
    "max_input_age": "36h",
}


def records(seed=0, count=400, shift=0.0, labels=("cat", "dog") * 20 + ("fox",), longest=5):
    numbers = np.random.default_rng(seed).normal(shift, size=count).tolist()
    return [
        {"x": x, "label": labels[n % len(labels)], "tokens": [7] * (1 + n % longest)} for n, x in enumerate(numbers)
    ]


FAULTS = {
    "fewer": (records(count=350), r"max_count_drop is 10%, and train fell by 12\.5%, from 400 records to 350"),
    "rejects": (records() + [{}] * 8, r"share of rejects rose from 0\.00% to 1\.96%"),
    "a class": (records(labels=("cat", "dog")), r"label no longer has fox \(9 before\)"),
    "shares": (
        records(labels=("cat",) * 30 + ("dog",) * 10 + ("fox",)),
        r"classes of label moved by 2\d\.\d%: \w+ went from 4",
    ),
    "values": (records(shift=1), r"max_drift is 0\.2, and the values of x moved by [34]\d\.\d%: the median went from"),
    "NaNs": (
        [one | {"x": float("nan")} for one in records()[:120]] + records()[120:],
        r"NaNs and infinities from 0\.0% to 30\.0%",
    ),
    "lengths": (records(longest=2), r"sizes of tokens moved by [56]\d"),
}


@pytest.mark.parametrize(("faulty", "expected"), FAULTS.values(), ids=FAULTS)
def test_a_gate_on_the_contents(project, faulty, expected):
    settings = {"features": FEATURES, "gates": GATES, "max_rejects": "5%"}
    project.jsonl(records())
    version = project.build(**settings).result.version
    project.jsonl(faulty)
    with pytest.raises(DataError, match=rf"^1 gate failed\. LATEST still names {version}\.\n.*{expected}"):
        project.build(**settings)
    assert sorted(path.name for path in project.output.iterdir()) == [version, "LATEST"]


def test_new_data_of_the_same_kind_passes_and_a_dead_upstream_does_not(project):
    for seed in (0, 1):
        path = project.jsonl(records(seed, 400 - 20 * seed))
        project.build(features=FEATURES, gates=GATES)
    os.utime(path, (0, time.time() - 49 * 3600))
    with pytest.raises(DataError, match="max_input_age is 36h, and the newest input was modified 2 days, 1:00"):
        project.build(features=FEATURES, gates=GATES)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"x": [1.5, 2], "y": 1}, "x: dtype int64 -> float64"),
        ({"x": [1, 2]}, "y: now optional"),
        ({"x": [[1]], "y": 1}, r"x: shape \[null\] -> any"),
        ({"x": [1], "y": 1, "z": 1}, None),
    ],
)
def test_a_schema_that_breaks_readers_is_refused_by_default(project, record, expected):
    project.jsonl([{"x": [1, 2], "y": 1}, {"x": [1], "y": 1}])
    project.build(gates={})
    project.jsonl([record])
    if expected:
        with pytest.raises(DataError, match=rf"{expected}.*--accept-schema-change"):
            project.build(gates={})
    assert project.build(gates={"accept_schema_change": bool(expected)}).result.is_new


@pytest.mark.parametrize(
    ("gates", "expected"),
    [
        ({"max_count_drop": 10}, "such as 10%"),
        ({"max_input_age": 3}, "such as 30d"),
        ({"max_drift": {"xx": 0.1}}, "Did you mean 'x'"),
        ({"keep_class": True}, "`keep_classes`"),
    ],
)
def test_a_wrong_gate(project, gates, expected):
    project.jsonl([{"x": 1}])
    with pytest.raises(ConfigError, match=expected):
        project.build(gates=gates)


def test_statistics_are_exact_for_counts_and_close_for_values(project):
    project.jsonl(given := records(count=5000))
    found = project.build(features=FEATURES, num_shards=4, shuffle=True).manifest["statistics"]["train"]
    assert found["label"]["classes"] == {"0": 2440, "1": 2439, "2": 121} and found["tokens"]["largest_shape"] == [5]
    exact = Distribution.of(np.array([one["x"] for one in given]), 5000)
    assert Distribution(**found["x"]["values"]).distance(exact) < 0.05


def test_merged_distributions_weigh_their_parts():
    many, few = np.random.default_rng(0).normal(size=9000), np.full(1000, np.inf)
    few[:500] = 50
    merged = Distribution.merged([Distribution.of(many, 9000), None, Distribution.of(few, 1000)])
    assert merged.not_finite == 0.05 and merged.distance(Distribution.of(np.append(many, few), 10_000)) < 0.02


def test_periodic_data_has_not_drifted(project):
    for count in (24 * 2048, 24 * 2148):
        project.jsonl({"hour": number % 24} for number in range(count))
        assert project.build(gates={"max_drift": {"hour": "10%"}}).result.is_new


@pytest.mark.parametrize(
    ("gates", "expected"),
    [({"max_drift": {"x": 0.5}}, "100.0% of the records had it, and 0.0% do"), ({"max_class_drift": 0.9}, "by 100.0%")],
)
def test_values_that_go_missing(project, gates, expected):
    features = {"x": {"dtype": "int64", "optional": True}, "y": {"classes": ["a"], "shape": [None]}}
    project.jsonl([{"x": 1, "y": ["a"]}])
    project.build(features=features)
    project.jsonl([{"y": []}])
    with pytest.raises(DataError, match=expected):
        project.build(features=features, gates=gates)


def test_a_gate_that_cannot_be_checked_is_not_passed(project):
    project.jsonl([{"label": 0}, {"label": 1}])
    with pytest.raises(ConfigError, match="need a feature with `classes`"):
        project.build(gates={"keep_classes": True})
    built = project.build(features={"label": {"classes": {0: 0, 1: 1}}}, gates={"keep_classes": True})
    (built.folder / "manifest.json").write_text("{")
    with pytest.raises(DataError, match="gates cannot be checked"):
        project.build(gates={"max_count_drop": 0.1})


def test_the_age_of_a_folder_of_images(project):
    image = project.write("in/cat/a.jpg", noise())
    os.utime(image, (0, time.time() - 3 * 86400))
    with pytest.raises(DataError, match="modified 3 days"):
        project.build("image_folder", "in", gates={"max_input_age": "36h"})
