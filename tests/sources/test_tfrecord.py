import numpy as np
import pytest
import tensorflow as tf
import yaml

from examples import command, five_ways, sequence_example, tensor, write_records
from shardwright.inspection.foreign import examining
from shardwright.records import ConfigError, DataError
from support import assert_same

WAYS = five_ways()


def assert_holds(built, expected):
    for record, arrays in zip(built.records(), expected, strict=True):
        assert record.keys() == arrays.keys()
        for name, array in arrays.items():
            assert_same(record[name], array)


@pytest.mark.parametrize("way", WAYS)
def test_the_five_ways_with_the_schema_that_inspect_prints(project, way):
    path = write_records(project.path("in/data"), WAYS[way][0], "GZIP")
    assert_holds(
        project.build("tfrecord", "in", **yaml.safe_load(command("inspect", path, "--schema").stdout)), WAYS[way][1]
    )


@pytest.mark.parametrize("way", ["pictures", "boxes", "sequences", "graph"])
def test_with_no_schema(project, way):
    write_records(project.path("in/data"), WAYS[way][0])
    assert_holds(project.build("tfrecord", "in"), WAYS[way][1])


def test_a_dtype_is_never_guessed(project):
    stored = WAYS["raw boxes"][0]
    write_records(project.path("data"), stored)
    built = project.build("tfrecord", "data")
    assert built.column("bbox") == [one["bbox"] for one in stored] and built.column("bbox_shape")[1] == [1, 4]
    assert "bbox is kept as bytes" in built.result.warnings[0]


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_resharding_splitting_and_shuffling(project, small_ranges, compression):
    for part in range(2):
        write_records(
            project.path(f"in/{part}.tfrecord"),
            ({"n": n, "x": [0.5] * (n % 7)} for n in range(part, 300, 2)),
            compression,
        )
    built = project.build(
        "tfrecord", "in", shuffle=True, num_shards=3, splits={"train": 0.8, "test": 0.2}, where={"n": list(range(290))}
    )
    numbers = built.column("n") + built.column("n", "test")
    assert sorted(numbers) == list(range(290)) != numbers and len(built.shards()) == 3
    assert [len(x) for x in built.column("x")] == [n % 7 for n in built.column("n")]
    assert project.build("tfrecord", "in", limit=20).result.records == {"train": 20}


def test_what_the_sample_lacks_rejects_nothing(project, monkeypatch):
    monkeypatch.setattr(examining, "SAMPLE_RECORDS", 1)
    write_records(
        project.path("data"),
        [{"a": 1, "b": 1, "t": "a", "u": [1, 2]}, {"a": [2, 3], "b": 0.5, "c": "x", "t": b"\xff", "u": None}],
    )
    built = project.build("tfrecord", "data")
    assert [built.kind(name) for name in "abct"] == [("int64", [None]), ("float64", []), ("string", []), ("bytes", [])]
    assert [built.column(name) for name in "abcu"] == [[[1], [2, 3]], [1, 0.5], [None, b"x"], [[1, 2], None]]


@pytest.mark.parametrize("features", [None, {"t": {"dtype": "string", "encoding": "tensor", "optional": True}}])
def test_a_tensor_that_the_sample_lacks_is_decoded(project, monkeypatch, features):
    monkeypatch.setattr(examining, "SAMPLE_RECORDS", 1)
    write_records(project.path("data"), [{"a": 1}, {"t": tensor(b"hello")}])
    assert project.build("tfrecord", "data", features=features).column("t") == [None, b"hello"]


def test_a_shape_stays_while_bytes_that_are_kept_need_it(project):
    write_records(project.path("data"), [{"shape": [2, 3], "mask": bytes(6), "depth": np.ones(6, "f4").tobytes()}])
    built = project.build("tfrecord", "data")
    assert (built.kind("mask"), built.column("shape")) == (("uint8", [2, 3]), [[2, 3]])


def test_declared_features_give_shapes_and_reject_what_does_not_fit(project):
    usual = {
        "box": np.arange(8.0),
        "cls": [1, 2],
        "raw": np.arange(4, dtype="u2").tobytes(),
        "t": tensor([1, 2]),
        "id": "7",
    }
    odd = [{"box": np.arange(7.0)}, {"cls": [1]}, {"raw": bytes(16)}, {"t": b"?"}, {"cls": [1, 300]}]
    write_records(project.path("data"), [usual, usual, *(usual | one for one in odd), b"\xff"])
    features = {
        "bbox": {"dtype": "float32", "shape": ["n", 4], "from": "box"},
        "cls": {"dtype": "uint8", "shape": ["n"]},
        "raw": {"dtype": "uint16", "shape": [2, 2], "encoding": "tensor"},
        "t": {"dtype": "int64", "shape": [None]},
        "id": "int64",
    }
    built = project.build("tfrecord", "data", features=features, max_rejects=6)
    assert [built.column(name)[0] for name in features] == [
        [[0, 1, 2, 3], [4, 5, 6, 7]],
        [1, 2],
        [[0, 1], [2, 3]],
        [1, 2],
        7,
    ]
    assert [(one["row"], one["feature"]) for one in built.listed()] == list(
        enumerate(["bbox", "cls", "raw", "t", "cls", None], 2)
    )
    assert built.listed()[2]["message"].startswith(
        "raw has 8 values, but its shape [2, 2] needs 4. The 16 bytes fit a 4-byte"
    )


def test_sequence_examples(project):
    lists = [{"x": [[1, 2], [3, 4]], "w": ["a", "b"]}, {"x": [], "w": ["c"]}, {"x": [[1], [2, 3]], "w": []}]
    write_records(project.path("data"), [sequence_example({"id": n}, one) for n, one in enumerate(lists)])
    built = project.build("tfrecord", "data", max_rejects=1)
    assert (built.column("x"), built.column("w")) == ([[[1, 2], [3, 4]], []], [[b"a", b"b"], [b"c"]])
    assert [(one["row"], one["reason"]) for one in built.listed()] == [(2, "uneven steps")]


def test_damage_and_limits(project):
    huge = tf.make_tensor_proto(1.0, shape=[1 << 20] * 2).SerializeToString()
    records = [{"x": tensor([1.0] * n)} for n in (1, 2, 2000, 3)] + [{"x": huge}]
    content = bytearray(write_records(project.path("data"), records).read_bytes())
    content[20] ^= 1
    project.write("data", bytes(content))
    built = project.build("tfrecord", "data", max_rejects=3, limits={"record_size": 1000})
    assert [(one["row"], one["reason"]) for one in built.listed()] == [
        (0, "damaged record"),
        (2, "too large"),
        (4, "too large"),
    ]
    assert built.column("x") == [[1] * 2, [1] * 3]
    project.write("data", bytes(content[:-1]))
    with pytest.raises(DataError, match=r"record 4 .*truncated.*shardwright repair"):
        project.build("tfrecord", "data", max_rejects=9)
    project.write("in/notes", "some text, and no record")
    with pytest.raises(ConfigError, match="no TFRecord file"):
        project.build("tfrecord", "in")


def test_a_dataset_keeps_its_splits_and_dtypes(project):
    project.jsonl({"x": [[n, 2**63]], "h": n / 4, "s": f"é{n}", "b": [True] * n} for n in range(20))
    features = {
        "x": {"dtype": "uint64", "shape": ["n", 2], "encoding": "list"},
        "h": "bfloat16",
        "s": "string",
        "b": {"dtype": "bool", "shape": [None]},
    }
    first = [project.build(features=features, splits={"train": 0.5, "test": 0.5}) for _ in range(2)][-1]
    again = project.build("tfrecord", "out", output="again", num_shards=2, exclude=["n"])
    for split in ("train", "test"):
        assert all(again.column(name, split) == first.column(name, split) for name in features)
    assert [again.kind(name)[0] for name in features] == ["uint64", "bfloat16", "string", "bool"]


def test_splits_from_names_and_sets_that_lack_files(project):
    for number, name in enumerate(["train-0-of-4", "train-1-of-4", "test-0-of-1"]):
        write_records(project.path(f"in/{name}"), [{"x": number}])
    project.write("in/train-3-of-4.tmp", b"")
    dataset = project.build("tfrecord", "in")
    assert (dataset.column("x"), dataset.column("x", "test")) == ([0, 1], [2])
    assert "in/train-2-of-4: the set is incomplete" in dataset.result.warnings[0]
    write_records(project.path("in/train-3-of-4"), [{"x": 3}])
    with pytest.raises(DataError, match=r"in/train-2-of-4: the set is incomplete.*source.ignore"):
        project.build("tfrecord", "in")
    assert project.build("tfrecord", "in", {"ignore": "train-2-of-4"}).column("x") == [0, 1, 3]


@pytest.mark.parametrize("name", ["b.tfrecord.crdownload", "b.tfrecord.zip", "b.tfrecord.xz"])
def test_records_that_cannot_be_read_stop_the_build(project, name):
    write_records(project.path("in/a.tfrecord"), [{"x": 1}])
    project.write(f"in/{name}", "?")
    with pytest.raises(DataError, match=name):
        project.build("tfrecord", "in")


def test_two_spellings_of_one_split_get_no_warning(project):
    for name in ("val", "validation"):
        write_records(project.path(f"in/{name}.tfrecord"), [{"x": 1}])
    assert not project.build("tfrecord", "in").result.warnings


def test_rebuilds(project, incremental):
    write_records(project.path("in/0.tfrecord"), [{"x": [1, 2], "x_shape": [1, 2], "y": 1}])
    project.build("tfrecord", "in")
    assert not project.build("tfrecord", "in").result.is_new
    write_records(project.path("in/1.tfrecord"), [{"x": [3, 4], "x_shape": [1, 2], "y": 2}])
    assert project.build("tfrecord", "in").result.shards == {"written": 1, "reused": 1}
    write_records(project.path("in/2.tfrecord"), [{"x": [5, 6], "x_shape": [1, 2], "y": [3, 4]}])
    assert project.build("tfrecord", "in").column("y") == [[1], [2], [3, 4]]


def test_preprocess_gets_scalars_and_arrays(project):
    write_records(project.path("data"), WAYS["pictures"][0])
    project.write(
        "own.py", "def make(record):\n    return {'rank': record['image'].ndim, 'next': int(record['label']) + 1}"
    )
    built = project.build("tfrecord", "data", preprocess="own:make")
    assert (built.column("rank")[:2], built.column("next")[:2]) == ([2, 3], [1, 2])
