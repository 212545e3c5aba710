"""Says why some values do not fit their shape, and what they would fit."""

import math
from typing import Any

from shardwright.inspection.wire.tensors import as_tensor
from shardwright.records.dtypes import DTYPES_BY_CODE, dtypes_of_size
from shardwright.records.errors import counted
from shardwright.records.schema import format_shape


def explain_count(name: str, count: int, shape: list[int]) -> str:
    """A negative size in `shape` is one that may be anything."""
    return f"{name} has {counted(count, 'value')}, but its shape {spell_shape(shape)} needs {_needed(shape)}."


def explain_bytes(name: str, content: bytes, shape: list[int], itemsize: int, dtype: str | None) -> str:
    """With no `dtype`, it is the other records that have this item size."""
    hint, count = "", math.prod(shape) if min(shape, default=0) >= 0 else 0
    if tensor := as_tensor(content):
        hint = f" The bytes are a TensorProto of {describe_tensor(tensor)}: that is encoding tensor, not raw."
    elif count and dtypes_of_size(size := len(content) / count):
        basis = f"the schema says {dtype}" if dtype else f"the other records fit {describe_size(itemsize)}"
        hint = f" The {len(content):,} bytes fit {describe_size(int(size))}; {basis}."
    if len(content) % itemsize == 0 and (dtype or itemsize > 1):
        return explain_count(name, len(content) // itemsize, shape) + hint
    unit = f"as {dtype}" if dtype else f"at {counted(itemsize, 'byte')} a value"
    needed = _needed(shape, itemsize)
    return (
        f"{name} has {counted(len(content), 'byte')}, but its shape {spell_shape(shape)} needs {needed} {unit}.{hint}"
    )


def describe_size(itemsize: int) -> str:
    return f"{'an' if itemsize == 8 else 'a'} {itemsize}-byte dtype ({', '.join(dtypes_of_size(itemsize))})"


def spell_shape(shape: list[int]) -> str:
    return format_shape(None if size < 0 else size for size in shape)


def describe_tensor(tensor: Any) -> str:
    return f"{DTYPES_BY_CODE[tensor.dtype].name} {[dim.size for dim in tensor.tensor_shape.dim]}"


def _needed(shape: list[int], itemsize: int = 1) -> str:
    known = itemsize * math.prod(size for size in shape if size >= 0)
    return f"a multiple of {known:,}" if known and min(shape, default=0) < 0 else f"{known:,}"
