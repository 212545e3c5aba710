"""Values against a declared schema: what is stored, and what rejects its record."""

import math

import numpy as np
import pytest

from shardwright.columns.batch import Batch, Origin
from shardwright.columns.conform import conform
from shardwright.columns.from_objects import add_records
from shardwright.columns.plan import Binding, Plan
from shardwright.columns.selection import Selection
from shardwright.records import ConfigError, DataError
from shardwright.records.schema import Schema, make_feature


def conformed(value, dtype, shape=(), default=None):
    batch = Batch.of(Origin("a", "a", "row"), np.arange(1), None)
    add_records(batch, [(0, {"x": value})], Selection(frozenset()))
    result = conform(batch, Plan(Schema(features={"x": make_feature("x", dtype, shape)}), {"x": Binding("x", default)}))
    if result.faults:
        return result.faults[0].reason
    column = result.columns["x"]
    return column.shape_of(0), column.values.tolist()


@pytest.mark.parametrize(
    ("value", "dtype", "stored"),
    [
        (255, "uint8", 255),
        (2.0, "int32", 2),
        (True, "int8", 1),
        (1, "bool", True),
        (2**63, "uint64", 2**63),
        (2**53 + 1, "int64", 2**53 + 1),
        (-(2.0**63), "int64", -(2**63)),
        (10**30, "float64", 1e30),
        (4.3, "float32", float(np.float32(4.3))),
        (math.inf, "float16", math.inf),
        (3 + 0j, "float32", 3),
        ("9007199254740993.0", "int64", 2**53 + 1),
        (" +7 ", "uint8", 7),
        ("TRUE", "bool", True),
        ("1+2j", "complex64", 1 + 2j),
        (12, "string", b"12"),
        (12.0, "string", b"12"),
        (b"\xff", "bytes", b"\xff"),
    ],
)
def test_a_value_that_fits(value, dtype, stored):
    assert conformed(value, dtype) == ([], [stored])


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (300, "uint8"),
        (-1, "uint64"),
        (1.5, "int32"),
        (math.nan, "int64"),
        (2**63, "int64"),
        (2.0**63, "int64"),
        (2**64, "uint64"),
        (2, "bool"),
        (1e40, "float32"),
        (1e40, "bfloat16"),
        (70_000, "float16"),
        (1e40j, "complex64"),
        (1j, "float64"),
        ("1e400", "float64"),
        ("0x10", "int64"),
        ("1_0", "int64"),
        ("cat", "float32"),
    ],
)
def test_a_value_that_does_not_fit(value, dtype):
    assert conformed(value, dtype) == f"does not fit {dtype}"


@pytest.mark.parametrize(
    ("value", "shape", "default", "expected"),
    [
        ([], (None, 4), None, ([0, 4], [])),
        ([[], []], (None, None, 3), None, ([2, 0, 3], [])),
        (np.zeros((0, 5)), (None, 4), None, "wrong shape"),
        ([], (3,), None, "wrong shape"),
        ([], (), None, "wrong shape"),
        ([1, 2, 3, 4], (None, 4), None, "wrong shape"),
        (1, (None,), None, "wrong shape"),
        ([[1], [1, 2]], (None, None), None, "uneven lists"),
        ([np.int8(1), "a"], (None,), None, "mixed types"),
        ([np.uint64(2**53 + 1), 1], (None,), None, ([2], [2**53 + 1, 1])),
        ([1, "a"], (None,), None, "mixed types"),
        ([[1, 2]], ("n", "n"), None, "n disagrees"),
        (5, "any", None, ([], [5])),
        (None, (None,), None, "missing"),
        (None, (None, 4), [], ([0, 4], [])),
        (None, (2,), 7, ([2], [7, 7])),
        (0, (), 7, ([], [0])),
        ([1, None], (None,), None, "null in a list"),
        ([1, None], (None,), -1, ([2], [1, -1])),
    ],
)
def test_shapes_and_missing_values(value, shape, default, expected):
    assert conformed(value, "int64", shape, default) == expected


def test_bytes_that_are_not_text():
    assert conformed(b"\xff", "string") == conformed("\ud800", "string") == "not UTF-8"


def test_named_dimensions_agree_within_a_record_and_with_a_column(project):
    project.jsonl(
        [
            {"a": [[1, 2]], "b": [1], "c": [1, 1], "n": 1},
            {"a": [], "b": [], "c": [1, 1, 1]},
            {"a": [[1, 2]], "b": [1, 2], "c": [1, 1]},
            {"a": [[1, 2]], "b": [1], "c": [1, 1], "n": 5},
        ]
    )
    shapes = {"a": ["n", "d"], "b": ["n"], "c": ["d"]}
    features = {name: {"dtype": "int64", "shape": shape} for name, shape in shapes.items()} | {"d": "int32"}
    dataset = project.build(features=features, max_rejects=2)
    assert [record["a"].shape for record in dataset.records()] == [(1, 2), (0, 3)]
    assert dataset.column("d") == [2, 3]
    assert [reject["message"] for reject in dataset.listed()] == [
        "b has n = 2, but a has n = 1. They must be equal.",
        "a has n = 1, but the column n has n = 5. They must be equal.",
    ]


def test_columns_are_renamed_left_out_or_kept(project):
    project.jsonl([{"a": 1, "meta": {"b": 2, "c": 3}, "d": 4}])
    features = {"x": {"dtype": "int8", "from": "meta/b"}}
    assert project.build(features=features).result.left_out == ["a", "d", "meta/c"]
    assert list(project.build(features=features, other_columns="keep", exclude=["d"]).features) == ["x", "a", "meta/c"]
    dataset = project.build(exclude=["meta", "dd"])
    assert list(dataset.features) == ["a", "d"]
    assert "Did you mean 'd'" in dataset.result.warnings[0]


def test_a_misspelled_column_is_pointed_out(project):
    project.jsonl([{"label": 1}])
    with pytest.raises(DataError, match="add `from: label`"):
        project.build(features={"lable": "int64"})


def test_a_default_must_fit(project):
    project.jsonl([{"x": 1}])
    with pytest.raises(ConfigError, match="default of x has the value 300"):
        project.build(features={"x": {"dtype": "uint8", "default": 300}})
