"""Checks one record against the schema through protobuf, and says what is wrong with it."""

import math
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError

from shardwright.inspection.validation.mismatches import as_tensor, describe_tensor, explain_bytes, explain_count
from shardwright.records.errors import counted
from shardwright.records.messages import Example
from shardwright.records.reading.problems import Finding
from shardwright.records.schema import Feature, Schema, format_shape


class _MismatchError(Exception):
    pass


def parse_features(message: bytes) -> dict[str, Any]:
    return {entry.key: entry.value for entry in Example.FromString(message).features.feature}


def check_record(message: bytes, schema: Schema) -> Iterator[Finding]:
    try:
        stored = parse_features(message)
    except DecodeError:
        yield None, "the record does not parse as a tf.train.Example."
        return

    known = set(schema.dimensions)
    for name, feature in schema.features.items():
        keys = [key for key in (feature.keys.values, feature.keys.shape) if key]
        known.update(keys)
        if feature.optional and not any(key in stored for key in keys):
            continue
        try:
            shape = _check_shape(name, feature, stored)
            _check_values(name, feature, shape, stored)
            _check_dimensions(name, feature, shape, stored)
            _check_row_lengths(name, feature, shape, stored)
        except _MismatchError as mismatch:
            yield name, str(mismatch)
    for key in sorted(stored.keys() - known):
        yield key, f"the record has a key {key!r} that the schema does not."


def _values(stored: dict[str, Any], key: str, kind: str) -> Any:
    if key not in stored:
        raise _MismatchError(f"{key} is missing.")
    found = stored[key].WhichOneof("kind")
    if found != kind:
        raise _MismatchError(f"{key} is stored as {found or 'a feature of no kind'}; the schema needs {kind}.")
    return getattr(stored[key], kind).value


def _check_shape(name: str, feature: Feature, stored: dict[str, Any]) -> list[int]:
    if feature.keys.shape is None:
        return []
    shape = list(_values(stored, feature.keys.shape, "int64_list"))
    if any(size < 0 for size in shape):
        raise _MismatchError(f"{name} has the shape {shape}, in which a size is negative.")
    if feature.shape != "any" and (
        len(shape) != len(feature.shape)
        or any(isinstance(wanted, int) and wanted != size for wanted, size in zip(feature.shape, shape, strict=True))
    ):
        raise _MismatchError(f"{name} has the shape {shape}, but the schema says {format_shape(feature.shape)}.")
    return shape


def _check_dimensions(name: str, feature: Feature, shape: list[int], stored: dict[str, Any]) -> None:
    for axis, dimension in feature.named_axes:
        sizes = list(_values(stored, dimension, "int64_list"))
        if sizes != [shape[axis]]:
            found = sizes[0] if len(sizes) == 1 else sizes
            raise _MismatchError(
                f"{name} has the shape {shape}, so {dimension} is {shape[axis]}, but {found} is stored."
            )


def _check_row_lengths(name: str, feature: Feature, shape: list[int], stored: dict[str, Any]) -> None:
    count = math.prod(shape)
    for key in reversed(feature.row_lengths):
        lengths = list(_values(stored, key, "int64_list"))
        if min(lengths, default=0) < 0:
            raise _MismatchError(f"{key} has the negative length {min(lengths)}.")
        if sum(lengths) != count:
            raise _MismatchError(f"{name} has {counted(count, 'value')}, but {key} adds up to {sum(lengths):,}.")
        name, count = key, len(lengths)


def _check_values(name: str, feature: Feature, shape: list[int], stored: dict[str, Any]) -> None:
    if feature.encoding == "list":
        _check_count(name, len(_values(stored, feature.keys.values, str(feature.type.list_kind))), shape)
        return
    strings = _values(stored, feature.keys.values, "bytes_list")
    if len(strings) != 1:
        raise _MismatchError(f"{name} has {len(strings)} byte strings, but encoding {feature.encoding} stores one.")
    if feature.encoding == "tensor":
        _check_tensor(name, feature, shape, strings[0])
    elif not feature.type.is_text:
        _check_bytes(name, feature, shape, strings[0])


def _check_count(name: str, count: int, shape: list[int]) -> None:
    if count != math.prod(shape):
        raise _MismatchError(explain_count(name, count, shape))


def _check_bytes(name: str, feature: Feature, shape: list[int], content: bytes) -> None:
    if len(content) != math.prod(shape) * feature.type.itemsize:
        raise _MismatchError(explain_bytes(name, content, shape, feature.type.itemsize, feature.dtype))


def _check_tensor(name: str, feature: Feature, shape: list[int], content: bytes) -> None:
    tensor = as_tensor(content)
    if tensor is None:
        raise _MismatchError(f"{name} has {counted(len(content), 'byte')} that do not parse as a TensorProto.")
    if tensor.dtype != feature.type.tensor_code or [dim.size for dim in tensor.tensor_shape.dim] != shape:
        raise _MismatchError(
            f"{name} is a TensorProto of {describe_tensor(tensor)}, but the schema and the stored shape say "
            f"{feature.dtype} {shape}."
        )
    if feature.type.is_text:
        _check_count(name, len(tensor.string_val), shape)
    else:
        _check_bytes(name, feature, shape, tensor.tensor_content)
