"""Encodes a batch of columns as `tf.train.Example` messages."""

import functools
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from shardwright.records.dtypes import Array, ListKind
from shardwright.records.encoding import wire
from shardwright.records.encoding.column import Column, binary_array, offsets_of
from shardwright.records.schema import Feature, Schema

_KIND_FIELDS = {"bytes_list": 1, "float_list": 2, "int64_list": 3}
_TENSOR_SHAPE, _TENSOR_CONTENT, _TENSOR_STRINGS = 2, 4, 8


def encode_examples(schema: Schema, columns: Mapping[str, Column], size: int) -> list[pa.Array]:
    """The pieces of `size` Examples. `columns` has one for each feature and each named dimension."""
    pieces = []
    for name, feature in schema.features.items():
        column = columns[name]
        pieces += _encode_values(feature, column, size)
        if feature.keys.shape:
            sizes = wire.packed_varints(*_flat_shapes(column))
            pieces += _entry(feature.keys.shape, "int64_list", [sizes], column.rows, size)
    for name in schema.dimensions:
        if name not in schema.features:
            sizes = wire.packed_varints(columns[name].values, columns[name].offsets)
            pieces += _entry(name, "int64_list", [sizes], columns[name].rows, size)
    return [wire.look_up(wire.lengths_of(pieces), lambda length: wire.field_header(1, length)), *pieces]


def _encode_values(feature: Feature, column: Column, size: int) -> list[pa.Array]:
    key, rows = feature.keys.values, column.rows
    if feature.encoding == "tensor":
        return _entry(key, "bytes_list", _tensor_proto(feature, column), rows, size)
    if feature.type.is_text:
        if feature.is_scalar:
            return _entry(key, "bytes_list", [column.values], rows, size)
        strings = wire.repeated_strings(1, column.values, column.offsets)
        return _entry(key, "bytes_list", [strings], rows, size, is_whole_list=True)
    if feature.encoding == "raw":
        return _entry(key, "bytes_list", [_raw(column.values, column.offsets)], rows, size)
    if feature.type.list_kind == "float_list":
        floats = column.values.astype(np.float32, copy=False)
        return _entry(key, "float_list", [_raw(floats, column.offsets)], rows, size)
    return _entry(key, "int64_list", [wire.packed_varints(column.values, column.offsets)], rows, size)


def _entry(
    key: str, kind: ListKind, payload: list[pa.Array], rows: Array, size: int, *, is_whole_list: bool = False
) -> list[pa.Array]:
    """One entry of the feature map. All of its nested headers follow from the payload's length."""
    header = functools.partial(_entry_header, key, kind, is_whole_list)
    return [wire.spread(piece, rows, size) for piece in (wire.look_up(wire.lengths_of(payload), header), *payload)]


@functools.lru_cache(maxsize=1 << 14)
def _entry_header(key: str, kind: ListKind, is_whole_list: bool, length: int) -> bytes:
    is_empty_packed_list = length == 0 and kind != "bytes_list"
    prefix = b"" if is_whole_list or is_empty_packed_list else wire.field_header(1, length)
    prefix = wire.field_header(_KIND_FIELDS[kind], len(prefix) + length) + prefix
    prefix = (
        wire.field_header(1, len(key.encode())) + key.encode() + wire.field_header(2, len(prefix) + length) + prefix
    )
    return wire.field_header(1, len(prefix) + length) + prefix


def _raw(values: Array, offsets: Array) -> pa.Array:
    if values.dtype.byteorder == ">":
        values = values.astype(values.dtype.newbyteorder("<"))
    return binary_array(values, offsets * values.itemsize)


def _flat_shapes(column: Column) -> tuple[Array, Array]:
    """All records' dimensions end to end, and which belong to each record."""
    return column.shapes[np.arange(column.shapes.shape[1]) < column.ranks[:, None]], offsets_of(column.ranks)


def _tensor_proto(feature: Feature, column: Column) -> list[pa.Array]:
    """The bytes that `tf.io.serialize_tensor` gives."""

    def dimension(size: int) -> bytes:
        message = b"\x08" + wire.varint(size) if size else b""
        return wire.field_header(2, len(message)) + message

    sizes, size_offsets = _flat_shapes(column)
    shape = wire.regroup(wire.look_up(sizes, dimension), size_offsets)
    dtype = b"\x08" + wire.varint(feature.type.tensor_code)
    start = wire.look_up(wire.lengths_of([shape]), lambda length: dtype + wire.field_header(_TENSOR_SHAPE, length))
    if feature.type.is_text:
        return [start, shape, wire.repeated_strings(_TENSOR_STRINGS, column.values, column.offsets)]
    content = _raw(column.values, column.offsets)
    lengths = wire.lengths_of([content])
    header = wire.look_up(lengths, lambda length: wire.field_header(_TENSOR_CONTENT, length) if length else b"")
    return [start, shape, header, content]
