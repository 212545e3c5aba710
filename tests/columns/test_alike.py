"""Values that are taken many at once give what they give one by one."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.columns import from_objects
from shardwright.columns.batch import Origin
from shardwright.columns.batcher import RecordBatcher
from shardwright.columns.selection import Selection
from shardwright.columns.snapshot import snapshot

GRID = np.arange(6).reshape(2, 3)
KINDS = [
    [1, -(2**63), 2**63, 2**70, True, 1.5],
    ["é", "", "\ud800", b"\0"],
    [b"a", b"", b"\xff\0"],
    [True, False],
    [[], [1], (2, 3), [1, None], [1, 2.5], [2**63]],
    [[[1.5, 2.0]], [], [[]], [[], []], [[1.0], [2.0]], [[1.0], [2.0, 3.0]], [[], [1.0]], [[1.0], 2.0], [[[1.0]]]],
    [["a", "b"], [], ["c"], [b"d"]],
    [GRID, GRID[:0], GRID.T, GRID[:, ::2], GRID[0], GRID.astype(np.int8)],
    [GRID[0].astype(">f4"), GRID[0, :0].astype(">f4"), GRID[:, 1].astype(">f4")],
    [np.float16(1), np.array(2, np.float16), np.float32(3)],
    [np.array(["a", "bc"]), np.array(["de"]), np.array([1], "M8[D]")],
]
SOME_OF_A_KIND = st.sampled_from(KINDS).flatmap(lambda kind: st.integers(1, len(kind)).map(lambda n: kind[:n]))


def plain(columns, faults):
    return faults, [
        (one.dtype, *(part if part is None else (part.tolist(), str(getattr(part, "dtype", ""))) for part in parts))
        for one in columns
        for parts in [(one.rows, one.values, one.shapes, one.ranks, one.holes)]
    ]


@given(SOME_OF_A_KIND.flatmap(lambda some: st.lists(st.sampled_from([*some, None]), max_size=6)), st.integers(0, 3))
def test_columns_are_those_of_single_values(values, rank):
    found = []
    for few in (0, 99):
        with mock.patch.object(from_objects, "_FEW", few):
            found.append(plain(*from_objects.columns_from_values("x", enumerate(values), rank)))
    assert found[0] == found[1]


@pytest.mark.parametrize("value", [1, 0.5, "a", [1, 2], [[0.5], [1.5]], GRID, np.int8(1)])
def test_alike_values_are_not_taken_one_by_one(value):
    with mock.patch.object(from_objects, "_flatten") as flatten:
        (column,), _ = from_objects.columns_from_values("x", enumerate([value] * 50))
    assert (flatten.call_count, column.shape_of(49)) == (0, list(np.shape(value)))


def test_a_record_is_kept_as_its_snapshot():
    record = dict(enumerate(value for kind in KINDS for value in kind))
    record |= {"array": GRID.copy(), "list": [1], "rows": [[1]], "masked": np.ma.masked_equal(GRID, 1)}
    batcher, expected = RecordBatcher(Selection(frozenset()), None), repr(snapshot(record))
    batcher.add_snapshot_of(Origin("", "", "row"), 0, record)
    record["array"][0] = record["list"][0] = record["rows"][0][0] = 9
    assert repr(batcher.records[0]) == expected
