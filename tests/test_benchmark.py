"""The benchmark's own checks fire."""

import pytest
import tensorflow as tf

from support import ROOT

RECORDS = [([1, 2], b"a"), ([3], b"b"), ([], b"c")]


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")


def write(folder, records):
    folder.mkdir()
    with tf.io.TFRecordWriter(str(folder / "a.tfrecord-0")) as writer:
        for numbers, text in records:
            feature = {"x": {"float_list": {"value": numbers}}, "y": {"bytes_list": {"value": [text]}}}
            writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())
    return folder


@pytest.mark.parametrize(
    ("theirs", "in_order", "expected"),
    [
        (RECORDS, True, None),
        (RECORDS[::-1], False, None),
        (RECORDS[::-1], True, "x"),
        (RECORDS[:2], False, "3 records against 2"),
        ([([2, 1], b"a"), *RECORDS[1:]], True, "values of x differ"),
        ([([1, 2], b"b"), ([3], b"a"), RECORDS[2]], False, "differ"),
        ([*RECORDS[:2], ([0], b"c")], True, "values of x differ"),
    ],
)
def test_other_values_are_noticed(tmp_path, theirs, in_order, expected):
    from compare import find_difference

    found = find_difference(write(tmp_path / "a", RECORDS), write(tmp_path / "b", theirs), in_order=in_order)
    assert found is None if expected is None else expected in found


def test_a_missed_target_is_marked():
    from targets import ratios

    seconds = {"Shardwright": [9, 10, 50], "loop": [12], "Beam": [17]}
    loop, beam = map(str, ratios({"arrays": {name: {"seconds": own} for name, own in seconds.items()}}))
    assert loop.split()[-4:] == ["1.20", ">=", "1.1", "met"]
    assert beam.split()[-4:] == ["1.70", ">=", "1.8", "MISSED"]
