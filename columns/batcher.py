"""Between batches of columns and one dict a record."""

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from shardwright.columns import uneven
from shardwright.columns.batch import BATCH_BYTES, BATCH_RECORDS, CELL, NUMBER, OBJECTS, Batch, Fault, Origin
from shardwright.columns.cast import cast_column
from shardwright.columns.from_objects import add_records
from shardwright.columns.selection import Selection
from shardwright.columns.snapshot import size_of, snapshot_record
from shardwright.records.encoding.column import Column

_PREVIEW_LENGTH = 200
_SHOWN_WHOLE = frozenset({int, bool, type(None)})


class RecordBatcher:
    """Gathers snapshots of records until they make a batch."""

    def __init__(self, selection: Selection, split: str | None) -> None:
        self._selection, self._split = selection, split
        self._clear()

    def __len__(self) -> int:
        return len(self.records)

    @property
    def is_full(self) -> bool:
        return self._size >= BATCH_BYTES or len(self.records) >= BATCH_RECORDS

    def add(self, origin: Origin, row: int, record: dict[str, Any] | Fault) -> None:
        if isinstance(record, Fault):
            self._faults.append(record._replace(position=len(self), is_final=True))
            record = {}
        self._keep(origin, row, record, size_of(record))

    def add_snapshot_of(self, origin: Origin, row: int, given: Mapping[Any, Any], *, may_change: bool = True) -> None:
        record, size = snapshot_record(given, self._selection.images, may_change)
        self._keep(origin, row, record, size)

    def _keep(self, origin: Origin, row: int, record: dict[str, Any], size: int) -> None:
        self._places += self._origins.setdefault(origin, len(self._origins)), row
        self.records.append(record)
        self._size += size

    def take(self) -> Batch:
        origin_of, rows = np.array(self._places, np.int64).reshape(-1, 2).T
        batch = Batch(list(self._origins), origin_of, rows, self._split, faults=self._faults)
        add_records(batch, enumerate(self.records), self._selection)
        if self._selection.keeps_records:
            batch.raw = self.records
        self._clear()
        return batch

    def _clear(self) -> None:
        self._origins: dict[Origin, int] = {}
        self._places: list[int] = []  # each record's origin, then its row
        self.records: list[dict[str, Any]] = []
        self._faults: list[Fault] = []
        self._size = 0


def to_records(batch: Batch, cell_dtypes: Mapping[str, str]) -> list[dict[str, Any]]:
    """What a source read, as the user's code gets it. A missing value is None."""
    records: list[dict[str, Any]] = [{} for _ in range(len(batch))]
    batch.faults = uneven.without_uneven_faults(batch.faults)
    for name, parts in batch.columns.items():
        if uneven.is_hidden(name):
            continue
        values: list[Any] = [None] * len(batch)
        for row, nested in _uneven_values(batch, name):
            values[row] = nested
        for part in parts:
            if part.dtype == CELL:
                part, faults = cast_column(name, part, cell_dtypes.get(name, "string"), may_round=False)
                batch.faults += faults
            if part.dtype != OBJECTS:
                for row, value in zip(part.rows.tolist(), values_of(part), strict=True):
                    values[row] = value
        if not (parts and all(part.dtype == OBJECTS for part in parts)):
            for record, value in zip(records, values, strict=True):
                record[name] = value
    for record, raw in zip(records, batch.raw or (), strict=False):
        for name in [name for name in record if name not in raw and name.partition("/")[0] in raw]:
            del record[name]  # it is there already, nested
        record |= raw
    return records


def _uneven_values(batch: Batch, name: str) -> Iterator[tuple[int, list[Any]]]:
    def by_row(parts: list[Column]) -> dict[int, Any]:
        return {row: value for part in parts for row, value in zip(part.rows.tolist(), values_of(part), strict=True)}

    lengths = list(map(by_row, uneven.lengths_of(batch, name)))
    for row, flat in by_row(batch.columns.get(uneven.flat_name(name), [])).items():
        yield row, uneven.put_together(flat, [own[row] for own in lengths if row in own])


def preview_of(record: Mapping[str, Any]) -> dict[str, Any]:
    """Enough of a record to find it by, as JSON can hold it."""
    return {name: value if type(value) in _SHOWN_WHOLE else _preview(value) for name, value in record.items()}


@functools.lru_cache(4096)  # a dtype's name takes microseconds
def _form(dtype: np.dtype[Any], shape: tuple[int, ...]) -> str:
    return f"{dtype.name}{list(shape)}"


def _preview(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim:
        return _form(value.dtype, value.shape)
    if isinstance(value, (list, dict)):
        return f"{type(value).__name__} of {len(value)}"
    plain = value.item() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(plain, int) or (isinstance(plain, float) and math.isfinite(plain)):
        return plain
    return str(plain[:_PREVIEW_LENGTH] if isinstance(plain, str | bytes) else plain)[:_PREVIEW_LENGTH]


def values_of(column: Column) -> list[Any]:
    flat = column.values
    if not isinstance(flat, np.ndarray):
        is_text = column.dtype in ("string", NUMBER)
        flat = np.array([one.decode(errors="replace") if is_text else one for one in flat.to_pylist()], object)
    if column.holes is not None:
        flat = np.where(column.holes, None, flat.astype(object))
    if not column.ranks.any():  # a narrow number stays a NumPy scalar, and so keeps its dtype
        return flat.tolist() if flat.dtype.name in ("object", "bool", "int64", "float64") else list(flat)
    bounds = column.offsets.tolist()
    arrays = (flat[bounds[at] : bounds[at + 1]].reshape(column.shape_of(at)) for at in range(len(column.rows)))
    return [array.tolist() if array.dtype == object else array.copy()[()] for array in arrays]
