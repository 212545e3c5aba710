"""Columns from NumPy arrays whose first axis counts records."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from shardwright.records.dtypes import DTYPES, Array
from shardwright.records.encoding.column import Column
from shardwright.transforms.columns.batch import OPAQUE16


def dtype_name(dtype: np.dtype[Any]) -> str | None:
    """What a column of this NumPy dtype is, if it can be stored."""
    if dtype.kind in "USO":
        return {"U": "string", "S": "bytes"}.get(dtype.kind)
    if dtype.kind == "b" or (dtype.kind in "iufc" and f"{dtype.kind}{dtype.itemsize}" in _NUMBERS):
        return "bool" if dtype.kind == "b" else _NUMBERS[f"{dtype.kind}{dtype.itemsize}"]
    if dtype.name == "bfloat16":
        return "bfloat16"
    return OPAQUE16 if dtype.kind == "V" and dtype.itemsize == 2 and not dtype.names else None


def flat_values(array: Array, dtype: str) -> Any:
    """In C order and this machine's byte order, however the array was laid out."""
    if dtype == "string":
        return pa.array([text.encode(errors="surrogatepass") for text in array.ravel().tolist()], pa.large_binary())
    if dtype == "bytes":
        return pa.array(array.ravel().tolist(), pa.large_binary())
    if dtype == OPAQUE16:
        return np.ascontiguousarray(array).reshape(-1).view(np.uint16)
    return np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1)


def column_from_numpy(array: Array, dtype: str) -> Column:
    return Column.uniform(dtype, np.arange(len(array)), flat_values(array, dtype), array.shape[1:])


# `dtype.name` is slow enough to show when each record is a file.
_NUMBERS = {
    f"{np.dtype(name).kind}{facts.itemsize}": name
    for name, facts in DTYPES.items()
    if not facts.is_text and name != "bfloat16"
}


def stand_in(dtype: str, shape: tuple[int, ...]) -> Column:
    """One record of this dtype and shape, for inference to look at. It holds at most one value, a zero."""
    return Column.uniform(dtype, np.zeros(1, np.int64), np.zeros(min(1, math.prod(shape)), np.uint8), shape)
