"""Rows of varying length, stored as flat values with their offsets or lengths."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shardwright.columns import from_numpy
from shardwright.records.dtypes import Array
from shardwright.records.encoding.column import Column, offsets_of
from shardwright.records.errors import DataError
from shardwright.sources.arrays.stored import StoredArray


class RaggedArray(StoredArray):
    """Flat values seen as one row a record. Its dtype is `object`, as is that of any rows of unknown size."""

    def __init__(self, values: StoredArray, records: int, read_offsets: Callable[[int, int], Array]) -> None:
        self._values, self._read_offsets = values, read_offsets
        self.shape, self.dtype = (records,), np.dtype(object)

    def read_column(self, start: int, stop: int) -> Column | None:
        """None where the values are objects themselves, such as strings of varying length."""
        dtype = from_numpy.dtype_name(self._values.dtype)
        if dtype is None:
            return None
        offsets = self._read_offsets(start, stop + 1)
        values = from_numpy.flat_values(self._values[int(offsets[0]) : int(offsets[-1])], dtype)
        column = Column.uniform(dtype, np.arange(stop - start), values, self._values.shape)
        column.shapes[:, 0] = np.diff(offsets)
        return column

    def __getitem__(self, index: Any) -> Array:
        offsets = self._read_offsets(index.start, index.stop + 1)
        values, rows = self._values[int(offsets[0]) : int(offsets[-1])], np.empty(len(offsets) - 1, object)
        for number, row in enumerate(np.split(values, offsets[1:-1] - offsets[0])):
            rows[number] = row
        return rows


def checked_offsets(place: str, bounds: StoredArray, values: StoredArray, *, are_lengths: bool) -> Array:
    """Where each row starts and the last one ends."""
    if len(bounds.shape) != 1 or bounds.dtype.kind not in "iu" or not values.shape:
        raise DataError(
            f"{place} is {bounds.dtype} {list(bounds.shape)}, but must be a list of integers into an array."
        )
    given, total = bounds.read_all().astype(np.int64), values.shape[0]
    offsets = offsets_of(given) if are_lengths else given
    if len(falling := np.flatnonzero(np.diff(offsets) < 0)):
        raise DataError(f"{place} gives row {falling[0]} a negative length. Check `offsets` against `lengths`.")
    if not len(offsets) or offsets[0] != 0 or offsets[-1] != total:
        found = f"from {offsets[0]:,} to {offsets[-1]:,}" if len(offsets) else "nothing"
        raise DataError(
            f"{place} covers {found}, but there are {total:,} values. `offsets` start at 0 and end at the number of "
            "values, one more than there are records; `lengths` add up to it."
        )
    return offsets
