import io
import math
import pickle
import tracemalloc
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

from shardwright.columns.batch import Fault
from shardwright.columns.box_evidence import BoxEvidence
from shardwright.columns.inference.cells import Cells
from shardwright.columns.inference.observation import Observation
from shardwright.columns.inference.stats import SchemaStats
from shardwright.columns.left_out import LeftOut
from shardwright.inspection.foreign.census import Census, Group, KeyCensus
from shardwright.inspection.foreign.forms import Form
from shardwright.records import serializing
from shardwright.records.dtypes import DTYPES, Array
from shardwright.records.errors import DataError
from shardwright.records.manifest import InputFile
from shardwright.records.reading.problems import Problem
from shardwright.records.serializing import Untyped, dump, dumps, load_all, loads

NAME = "caf\udce9.jpg"
SEEN = Observation({"int64": NAME}, {"bool"}, cells=Cells(Counter(word=2)), ranks={0, 2}, sizes=[{3}, {None}])
GROUP = Group(1, [Problem(NAME, 2**40, None, "x", "é\n")])


@dataclass(frozen=True)
class Note:
    files: list[InputFile]
    hashes: frozenset[int]
    by_pair: dict[tuple[str, int], Fault | None]


@pytest.mark.parametrize(
    "value",
    [
        SchemaStats({"label": {"é", NAME}}, {NAME: SEEN}, {NAME: (2**63, 0)}),
        BoxEvidence(Counter(outside=2), {"outside": {(1.5, 2, 3, math.inf): NAME, NAME: "b"}}, {"a": {2**64 - 1: 1}}),
        LeftOut({NAME: (3, NAME)}),
        Note(
            [InputFile(path=NAME, bytes=1, fingerprint="f")],
            frozenset({0, 2**64 - 1, -(2**63)}),
            {(NAME, 1): Fault(np.int64(3), None, "a", "b", is_final=np.True_), ("", 0): None},
        ),
        Census(
            keys={"x": KeyCensus(kinds=Counter({1: 2}), amounts={-1: GROUP})},
            new_forms={"x": Form("x", shape=(None, "n", 3), step_axis="any")},
            faults={("a", "b"): GROUP},
            images=Counter({("x", True): 1}),
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_back_as_its_declared_type(value):
    assert loads(dumps(value), type(value)) == value


def test_counters_and_nan_stay_what_they_are():
    counts, number = loads(dumps((Counter({("a", 1): 2}), math.nan)), tuple[Counter[tuple[str, int]], float])
    assert counts.total() == 2 and counts["b", 0] == 0 and math.isnan(number)


def test_a_users_values_keep_their_types():
    zoned = datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    value = {
        NAME: [None, True, -0.0, math.nan, -(10**30), 1 + 2j, b"\xff", "é\n", [("key", {1: {2}})], frozenset({3})],
        "scalars": [np.float32(0.1), np.uint64(2**64 - 1), np.str_("é"), np.datetime64(5, "ns"), np.False_],
        "times": [date(2024, 1, 2), time(3, 4), datetime(2024, 1, 2), datetime(1, 1, 1, tzinfo=UTC), zoned],
        "others": [timedelta(-1, 2, 3), Decimal("1.50"), UUID(int=7), np.ones(2, [("a", "<i2"), ("b", "S3", (2,))])],
    }
    assert repr(loads(dumps(Untyped(value)), Any)) == repr(value)


@pytest.mark.parametrize("dtype", [*(one.numpy for one in DTYPES.values() if not one.is_text), ">i4", "U2", "M8[s]"])
def test_arrays_keep_their_bits(dtype):
    whole = np.arange(24).reshape(2, 3, 4).astype(dtype)
    for array in (whole, whole.T, whole[:, :0], whole[1, 1, 1, ...], whole[0, 0, ::2]):
        found = loads(dumps(array), Array)
        assert (found.dtype, found.shape, found.tobytes()) == (array.dtype, array.shape, array.tobytes())
        assert found.flags.writeable


def test_arrow_arrays_come_back():
    texts = pa.array([b"a", None, b"", b"\xffz"], pa.large_binary())
    arrays = [texts, texts[1:], texts[:0], pa.array([2**64 - 1], pa.uint64()), pa.array([True, None])]
    assert loads(dumps(arrays), list[pa.Array]) == arrays


def test_a_large_array_is_not_copied(tmp_path):
    array = np.ones(8 << 20, np.uint8)
    with open(tmp_path / "file", "w+b") as stream:
        tracemalloc.start()
        dump([array], stream)
        written = tracemalloc.get_traced_memory()[1]
        ((found,),) = load_all(stream, list[Array])
        read = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert written < 0.1 * array.nbytes and read < 1.1 * array.nbytes and found.all()


def test_any_damage_is_an_error():
    content = dumps({"a": np.arange(3)})
    flipped = [content[:at] + bytes([content[at] ^ 0x41]) + content[at + 1 :] for at in range(len(content))]
    for damaged in [*flipped, *(content[:at] for at in range(len(content))), content * 2, pickle.dumps({})]:
        with pytest.raises(DataError, match="is damaged"):
            loads(damaged, dict[str, Array])


@pytest.mark.parametrize(
    "forged",
    [
        ("array", "O", [1], memoryview(bytes(8))),
        ("array", [["a", "O"]], [1], memoryview(bytes(8))),
        ("array", "<i8", [2**40], memoryview(bytes(8))),
        ("arrow", "large_binary", 1, 0, [None, np.array([0, 1 << 30]).data, memoryview(b"a")]),
        ("datetime", "2024-01-01T00:00+00:00", "../../etc/passwd"),
    ],
)
def test_a_forged_value_with_a_right_checksum_is_an_error(monkeypatch, forged):
    monkeypatch.setattr(serializing, "_take_apart", lambda value: forged)
    with pytest.raises(DataError, match="is damaged"):
        loads(dumps(object()), Any)


def test_a_value_of_another_type_is_an_error():
    with pytest.raises(DataError, match=r"notes is damaged .*Expected `int`, got `str`"):
        list(load_all(io.BytesIO(dumps({"kinds": {"a": ("1", "b")}})), LeftOut, "notes"))
