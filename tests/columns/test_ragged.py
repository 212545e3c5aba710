"""Lists whose rows differ in length within one record."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright.columns import uneven
from shardwright.columns.batch import Batch, Origin
from shardwright.columns.batcher import values_of
from shardwright.columns.conform import conform
from shardwright.columns.from_arrow import add_arrow_columns
from shardwright.columns.from_objects import add_records
from shardwright.columns.plan import Binding, Plan
from shardwright.columns.selection import Selection
from shardwright.pipeline import write
from shardwright.records import DataError, Records, load
from shardwright.records.schema import Schema, make_feature

RECORDS = [
    {"x": [[1, 2], [3]], "deep": [[["a"], []], []], "things": [{"ring": [0.5]}, {"ring": [1.5, 2.5]}]},
    {"x": [[4], [5]], "deep": [], "things": []},
    {"x": [], "deep": [[["b", "c"]]], "things": [{"ring": []}]},
    {"x": [[], [6]], "deep": None, "things": [{"ring": [3.5]}]},
]
LOADED = {
    "x": [record["x"] for record in RECORDS],
    "deep": [[[[b"a"], []], []], [], [[[b"b", b"c"]]], []],
    "things/ring": [[thing["ring"] for thing in record["things"]] for record in RECORDS],
}


@pytest.mark.parametrize("way", ["jsonl", "parquet", "preprocess", "write"])
def test_they_load_as_ragged_tensors(project, way):
    project.jsonl(RECORDS, "data.jsonl")
    pq.write_table(pa.Table.from_pylist(RECORDS), project.path("data.parquet"))
    project.write("same.py", "def same(record):\n    return record")
    if way == "write":
        result = write(RECORDS, project.output, shuffle=False)
    elif way == "preprocess":
        result = project.build("parquet", "data.parquet", preprocess="same:same").result
    else:
        result = project.build(way, f"data.{way}").result
    assert sum("stored as ragged" in warning for warning in result.warnings) == 3
    batch, each = next(iter(load(project.output, batch_size=4))), list(load(project.output))
    assert batch.keys() == each[0].keys() == {*LOADED, "deep_present"}
    for name, expected in LOADED.items():
        assert batch[name].to_list() == [record[name].to_list() for record in each] == expected
    assert next(iter(load(project.output, features=["x"])))["x"].to_list() == [[1, 2], [3]]
    buckets = load(project.output, batch_size=4, features=["x"], bucket_boundaries=[2])
    assert sorted(len(one["x"].to_list()) for one in buckets) == [1, 3]
    stored = Records(project.output, features=["x"])[0]
    assert {name: array.tolist() for name, array in stored.items()} == {"x": [1, 2, 3], "x_row_lengths_1": [2, 1]}


def test_arrays_keep_their_dtype(project):
    write([{"x": [np.ones(2, np.uint8), np.ones(1, np.uint8)]}], project.output)
    assert next(iter(load(project.output)))["x"].dtype == "uint8"


def test_a_declared_shape_rejects_them_unless_it_is_ragged(project):
    project.jsonl([{"x": [[1, 2], [3]]}, {}, {"x": [[[1]], []]}, {"x": [[1], None]}, {"x": [[300], []]}])
    spec = {"dtype": "uint8", "shape": [None, None], "default": [[9]]}
    with pytest.raises(DataError, match="ragged: true"):
        project.build(features={"x": spec})
    dataset = project.build(features={"x": spec | {"ragged": True}}, max_rejects=3)
    assert [one["reason"] for one in dataset.listed()] == ["wrong shape", "uneven lists", "does not fit uint8"]
    assert next(iter(load(project.output, batch_size=9)))["x"].to_list() == [[[1, 2], [3]], [[9]]]


@pytest.mark.parametrize("spec", [{}, {"dtype": "int8", "shape": [None, None]}])
def test_in_the_cells_of_a_table(project, spec):
    project.write("a.csv", 'x\n"[[1], [2, 3]]"\n"[[4, 5]]"\n[]')
    assert not project.build("csv", "a.csv", features={"x": spec | {"ragged": True}}).result.warnings
    assert next(iter(load(project.output, batch_size=9)))["x"].to_list() == [[[1], [2, 3]], [[4, 5]], []]


def test_a_list_that_turns_ragged_breaks_readers(project):
    project.jsonl([{"x": [1, 2]}])
    project.build(features={"x": {"dtype": "int64", "shape": [None]}})
    project.jsonl([{"x": [[1], [2, 3]]}])
    with pytest.raises(DataError, match="x: ragged axes 0 -> 1"):
        project.build(features={"x": {"ragged": True}}, gates={})


def test_a_rebuild_keeps_them_ragged_and_reuses_their_shards(project, incremental):
    project.jsonl(RECORDS, "data/1.jsonl")
    project.build(path="data")
    project.jsonl([{"x": [[7]], "things": []}], "data/2.jsonl")
    assert project.build(path="data").result.shards["reused"] == 1
    assert next(iter(load(project.output, batch_size=9)))["x"].to_list() == [*LOADED["x"], [[7]]]


@settings(max_examples=150)
@given(
    st.lists(
        st.lists(st.lists(st.lists(st.integers(0, 9), max_size=2), max_size=2), max_size=3), min_size=1, max_size=4
    ),
    st.booleans(),
)
def test_any_nesting_comes_back(values, through_arrow):
    batch, everything = Batch.of(Origin("a", "a", "row"), np.arange(len(values)), None), Selection(frozenset())
    if through_arrow:
        add_arrow_columns(
            batch, pa.table({"x": pa.array(values, pa.list_(pa.list_(pa.list_(pa.int64()))))}), everything
        )
    else:
        add_records(batch, enumerate({"x": value} for value in values), everything)
    features = {name: make_feature(name, "int64", (None,)) for name in ("x", "1", "2")}
    features["x"] = features["x"].model_copy(update={"row_lengths": ("1", "2")})
    bindings = {name: Binding("x", is_row_lengths=name != "x") for name in features}
    done = conform(batch, Plan(Schema(features=features), bindings))
    parts = zip(*(values_of(done.columns[name]) for name in features), strict=True)
    assert not done.faults
    assert [uneven.put_together(flat.tolist(), lengths) for flat, *lengths in parts] == values
