import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwright.records import DataError
from shardwright.transforms.steps import encode


def test_arrow_types_keep_their_values(project):
    table = {
        "small": pa.array([1, None, -3], pa.int8()),
        "half": pa.array(np.array([1.5, 0, 2], np.float16)),
        "coded": pa.array(["a", "b", "a"]).dictionary_encode(),
        "fixed": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.uint64(), 2)),
        "boxes": pa.array([[[1, 2]], [], None], pa.large_list(pa.list_(pa.float32(), 2))),
        "meta": pa.array([{"id": b"\xff"}, None, {"id": None}]),
        "things": pa.array([[{"w": 1}, {"w": 2}], [], [{"w": 3}]]),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(18).reshape(3, 2, 3)),
    }
    pq.write_table(pa.table(table), project.path("a.parquet"))
    dataset = project.build("parquet", "a.parquet")
    assert {name: (*dataset.kind(name), dataset.column(name)) for name in dataset.features} == {
        "small": ("int8", [], [1, None, -3]),
        "half": ("float16", [], [1.5, 0, 2]),
        "coded": ("string", [], [b"a", b"b", b"a"]),
        "fixed": ("uint64", [2], [[1, 2], [3, 4], [5, 6]]),
        "boxes": ("float32", [None, 2], [[[1, 2]], [], None]),
        "meta/id": ("bytes", [], [b"\xff", None, None]),
        "things/w": ("int64", [None], [[1, 2], [], [3]]),
        "tensor": ("int64", [2, 3], np.arange(18).reshape(3, 2, 3).tolist()),
    }


def test_lists_without_a_shape_reject_their_own_record(project):
    rows = [[[1, 2], [3, 4]], [[1], [2, 3]], [], [[1, None]], [None, [1]], [[5], [6]], [[], []]]
    pq.write_table(pa.table({"x": rows}), project.path("a.parquet"))
    dataset = project.build("parquet", "a.parquet", max_rejects=3, features={"x": {"shape": [None, None]}})
    assert dataset.column("x") == [rows[0], [], rows[5], rows[6]]
    assert [(one["row"], one["reason"]) for one in dataset.listed()] == [
        (1, "uneven lists"),
        (3, "null in a list"),
        (4, "uneven lists"),
    ]


@pytest.mark.parametrize("group_size", [100, 10_000])
def test_one_file_is_work_for_many(project, small_ranges, monkeypatch, group_size):
    pq.write_table(pa.table({"x": np.arange(2000)}), project.path("a.parquet"), row_group_size=group_size)
    sound, works = encode.Spiller.__init__, []
    monkeypatch.setattr(
        encode.Spiller, "__init__", lambda self, job, work, bits: works.append(work) or sound(self, job, work, bits)
    )
    assert project.build("parquet", "a.parquet").column("x") == list(range(2000))
    assert len(works) >= 8


def test_a_type_with_no_faithful_form_is_named(project):
    pq.write_table(pa.table({"x": [1], "m": pa.array([1], pa.duration("s"))}), project.path("a.parquet"))
    with pytest.raises(DataError, match=r"exclude: \[m\]"):
        project.build("parquet", "a.parquet")
    assert project.build("parquet", "a.parquet", exclude="m").result.left_out == ["m"]
