"""Reads serialized TensorProtos, many at once."""

import math
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from shardwright.inspection.wire.fields import as_shapes, products_of
from shardwright.inspection.wire.table import Lists
from shardwright.records.dtypes import DTYPES, DTYPES_BY_CODE, Array
from shardwright.records.messages import TensorProto
from shardwright.records.schema import MAX_RANK

_ITEM_SIZES = np.array([DTYPES_BY_CODE[code].itemsize if code in DTYPES_BY_CODE else 0 for code in range(256)])
# Where `make_tensor_proto` puts the values of a small tensor, and as what. Other integers are in `int_val`.
_VALUE_FIELDS = {
    "float32": ("float_val", "float32"),
    "float64": ("double_val", "float64"),
    "complex64": ("scomplex_val", "float32"),
    "complex128": ("dcomplex_val", "float64"),
    "float16": ("half_val", "uint16"),
    "bfloat16": ("half_val", "uint16"),
    **{name: (f"{name}_val", name) for name in ("int64", "uint32", "uint64", "bool")},
}


class Tensors(NamedTuple):
    codes: Array  # of the dtypes; 0 where the bytes are no TensorProto
    shapes: Array
    ranks: Array
    counts: Array  # of the values that each holds or stands for; a fraction, if its bytes are not whole values
    held: Array  # of those, how many it has as its content or as strings
    is_plain: Array  # its values are the bytes in the range below
    starts: Array
    ends: Array


def read_tensors(lists: Lists) -> Tensors:
    """Of each list's first string."""
    wire, limits = lists.wire, lists.ends
    codes = wire.byte(lists.starts + 1).astype(np.int64)
    has_shape, shape_starts, shape_ends = wire.optional(np.minimum(lists.starts + 2, limits), limits, 2)
    is_sound, ranks, starts, ends = wire.repeated(shape_starts, shape_ends, 2)
    tags, sizes, after = wire.header(starts)
    is_size = (starts == ends) | ((tags == 8) & (after == ends))
    owners, sizes = np.repeat(np.arange(len(lists)), ranks), np.where(ends > starts, sizes, 0)
    is_sound[owners[~is_size]] = False
    _, starts, ends = wire.optional(shape_ends, limits, 4)
    is_text, itemsizes = codes == DTYPES["bytes"].tensor_code, _ITEM_SIZES[codes]
    are_strings, strings, _, _ = wire.repeated(np.where(is_text, shape_ends, limits), limits, 8)
    is_read = is_sound & has_shape & (ranks <= MAX_RANK) & (wire.byte(lists.starts) == 8)
    is_read &= np.where(is_text, are_strings, (itemsizes > 0) & (ends == limits))
    codes, ranks = np.where(is_read, codes, 0), np.where(is_read, ranks, 0)
    shapes, is_plain = as_shapes(sizes[is_read[owners]], ranks), is_read & (ends > starts)
    held = np.where(is_text, strings, (ends - starts) / np.maximum(itemsizes, 1))
    counts = np.where(is_plain, held, np.maximum(held, products_of(shapes)))
    others = {at: as_tensor(lists.first_string(at)) for at in np.flatnonzero(~is_read & (lists.sizes > 0)).tolist()}
    known = {at: shape for at, tensor in others.items() if tensor and (shape := _shape_of(tensor)) is not None}
    more_axes = max(map(len, known.values()), default=0) - shapes.shape[1]
    shapes = np.pad(shapes, [(0, 0), (0, max(0, more_axes))], constant_values=1)
    for at, shape in known.items():
        codes[at], ranks[at], shapes[at, : len(shape)] = others[at].dtype, len(shape), shape
        held[at], counts[at] = _counts_of(others[at], products_of(shapes[at : at + 1])[0])
    return Tensors(codes, shapes, ranks, counts, held, is_plain, starts, ends)


def as_tensor(content: bytes) -> Any:
    try:
        tensor = TensorProto.FromString(content)
    except DecodeError:
        return None
    return tensor if tensor.dtype in DTYPES_BY_CODE and tensor.HasField("tensor_shape") else None


def values_of(content: bytes) -> Array:
    """Of a TensorProto that holds as many as its shape needs, or stands for them. Text comes as byte strings."""
    tensor = as_tensor(content)
    dtype, count = DTYPES_BY_CODE[tensor.dtype], math.prod(_shape_of(tensor) or ())
    if tensor.tensor_content and not dtype.is_text:
        return np.frombuffer(tensor.tensor_content, dtype.numpy)
    listed = _listed_values(tensor)
    if not len(listed):
        return np.full(count, b"", object) if dtype.is_text else np.zeros(count, dtype.numpy)
    return listed.take(np.arange(count), mode="clip")  # the last value stands for the rest


def _shape_of(tensor: Any) -> list[int] | None:
    shape = [dim.size for dim in tensor.tensor_shape.dim]
    return shape if len(shape) <= MAX_RANK and min(shape, default=0) >= 0 else None


def _counts_of(tensor: Any, needed: float) -> tuple[float, float]:
    dtype = DTYPES_BY_CODE[tensor.dtype]
    if tensor.tensor_content:
        return (held := len(tensor.tensor_content) / (dtype.itemsize or math.inf)), held
    return len(tensor.string_val) if dtype.is_text else 0, max(needed, len(_listed_values(tensor)))


def _listed_values(tensor: Any) -> Array:
    dtype = DTYPES_BY_CODE[tensor.dtype]
    if dtype.is_text:
        return np.array(tensor.string_val[:], object)
    name, held_as = _VALUE_FIELDS.get(dtype.name, ("int_val", dtype.name))
    listed = np.array(getattr(tensor, name)[:]).astype(held_as)
    return listed[: listed.nbytes // dtype.itemsize * dtype.itemsize // listed.itemsize].view(dtype.numpy)
