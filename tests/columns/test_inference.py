import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwright.records import DataError

COLUMNS = {
    "int": ([1, 2, 3], "int64", []),
    "late float": ([1, 2, 4.3], "float64", []),
    "past 2**53": ([1, 2, 2**53 + 1], "int64", []),
    "past 2**63": ([1, 2, 2**63], "uint64", []),
    "large float": ([1, 2, 1e300], "float64", []),
    "bool": ([True, False, True], "bool", []),
    "late": ([None, None, 7], "int64", []),
    "fixed": ([[1, 2], [3, 4], [5, 6]], "int64", [2]),
    "varying": ([[1], [], [0.5, 2]], "float64", [None]),
    "boxes": ([[], [], [[1, 2, 3, 4]]], "int64", [None, 4]),
    "ranks": ([1, [1], [[1]]], "int64", "any"),
    "never": ([None, None, None], "string", []),
    "always empty": ([[], [], []], "float32", [None]),
}


def test_all_of_the_input_decides(project, small_ranges):
    rows = [0] * 20 + [1] * 20 + [2]
    project.jsonl({name: values[row] for name, (values, _, _) in COLUMNS.items()} for row in rows)
    dataset = project.build()
    for name, (values, dtype, shape) in COLUMNS.items():
        assert dataset.kind(name) == (dtype, shape)
        assert dataset.column(name) == [values[row] for row in rows]
        assert dataset.features[name]["optional"] == (None in values)


@pytest.mark.parametrize("values", [[1, "a"], [2**53 + 1, 0.5], [-1, 2**63], [10**30], [[2**53 + 1, 0.5]]])
def test_values_that_no_dtype_holds_are_refused_by_name(project, values):
    project.jsonl({"x": value} for value in values)
    with pytest.raises(DataError, match=r"values of x exactly.*data.jsonl, line 1.*Declare its dtype"):
        project.build()


def test_objects_become_columns(project, small_ranges):
    project.jsonl([{"things": [], "meta": None}] * 40 + [{"things": [{"w": 1}, {"w": 2}], "meta": {"id": "a"}}])
    dataset = project.build()
    assert list(dataset.features) == ["things/w", "meta/id"]
    assert dataset.column("things/w")[-2:] == [[], [1, 2]]
    assert dataset.column("meta/id")[-2:] == [None, b"a"]


def test_a_column_named_like_a_shape_key_is_kept(project):
    project.jsonl([{"x": [1, 2], "x_shape": "wide"}])
    dataset = project.build()
    assert (dataset.column("x"), dataset.column("x_shape")) == ([[1, 2]], [b"wide"])


def test_a_rebuild_only_widens(project):
    project.jsonl([{"a": 0.5, "b": [1], "c": 1, "gone": 1, "unseen": None}, {"a": 1, "b": [1, 2], "gone": 2}])
    project.build()
    project.jsonl([{"a": 1, "b": [1, 2], "c": 1, "unseen": 3}])
    dataset = project.build()
    assert [dataset.kind(name) for name in ("a", "b", "unseen")] == [("float64", []), ("int64", [None]), ("int64", [])]
    assert dataset.features["c"]["optional"]
    assert dataset.column("gone") == [None]
    assert project.build(features={"a": "int8"}).kind("a") == ("int8", [])


def test_a_dtype_can_be_left_to_inference(project):
    project.jsonl([{"a": [1.5], "b": [1, 2]}])
    dataset = project.build(features={"a": {"shape": ["n"]}, "c": {"from": "b", "encoding": "tensor"}})
    assert (dataset.kind("a"), dataset.kind("c")) == (("float64", ["n"]), ("int64", [2]))


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_a_field_that_only_some_objects_have(project, small_ranges, format):
    chats = [{"m": [{"role": "u"}]}] * 50 + [{"m": [{"role": "u"}, {"role": "t", "name": "f"}]}]
    project.jsonl(chats, "a.jsonl")
    pq.write_table(pa.Table.from_pylist(chats), project.path("a.parquet"))
    dataset = project.build(format, f"a.{format}")
    assert list(dataset.features) == ["m/role", "m/name", "m/name_is_null"]
    assert dataset.column("m/name") == [[b""]] * 50 + [[b"", b"f"]]
    assert dataset.column("m/name_is_null") == [[True]] * 50 + [[True, False]]
    assert project.build(format, f"a.{format}", features={"m/name": {"default": "-"}}).column("m/name")[-2:] == [
        [b"-"],
        [b"-", b"f"],
    ]


def test_the_values_of_wide_integers_decide_across_files(project):
    np.save(project.path("d/a.npy"), np.array([-1], np.int64))
    np.save(project.path("d/b.npy"), np.array([2], np.uint64))
    assert project.build("npy", "d").column("data") == [-1, 2]
    for value in (0.5, 2**53 + 1):  # a corrected column is not held to the published float64
        pq.write_table(pa.table({"x": [value]}), project.path("a.parquet"))
        assert project.build("parquet", "a.parquet").column("x") == [value]


def test_a_default_and_a_declared_shape_have_a_say_in_the_dtype(project):
    project.write("a.csv", 'w,x\n1,"[1, 2]"\n,[3.5]\n')
    dataset = project.build("csv", "a.csv", features={"w": {"default": 0.5}, "x": {"shape": [None]}})
    assert (dataset.column("w"), dataset.column("x")) == ([1, 0.5], [[1, 2], [3.5]])


def test_a_renamed_feature_of_any_shape_is_held_to_the_limit_on_rank(project):
    np.savez(project.path("a.npz"), x=np.zeros((2, 1)))
    np.savez(project.path("b.npz"), x=np.zeros((2, 1, 1, 1)))
    with pytest.raises(DataError, match=r"y has 3 axes, and `limits.rank` is 2"):
        project.build("npz", "*.npz", features={"y": {"from": "x"}}, limits={"rank": 2})
