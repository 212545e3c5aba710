"""Decodes one sound record with protobuf and NumPy."""

from typing import Any

import numpy as np

from shardwright.records.dtypes import Array
from shardwright.records.messages import Example, TensorProto
from shardwright.records.schema import Feature, Schema


def decode_record(message: bytes, schema: Schema) -> dict[str, Array]:
    """An absent feature is left out. Text comes as arrays of byte strings."""
    stored = {entry.key: entry.value for entry in Example.FromString(message).features.feature}
    return {
        name: _values(feature, stored[feature.keys.values]).reshape(
            stored[feature.keys.shape].int64_list.value[:] if feature.keys.shape else ()
        )
        for name, feature in schema.features.items()
        if feature.keys.values in stored
    }


def _values(feature: Feature, stored: Any) -> Array:
    if feature.encoding == "tensor":
        tensor = TensorProto.FromString(stored.bytes_list.value[0])
        if feature.type.is_text:
            return np.array(tensor.string_val[:], object)
        return np.frombuffer(tensor.tensor_content, feature.type.numpy)
    if feature.type.is_text:
        return np.array(stored.bytes_list.value[:], object)
    if feature.encoding == "raw":
        return np.frombuffer(stored.bytes_list.value[0], feature.type.numpy)
    if feature.type.list_kind == "int64_list":
        return np.array(stored.int64_list.value[:], np.int64).astype(feature.type.numpy)
    # From the packed bytes, since a NaN does not keep its bits as a Python float.
    packed, count = stored.float_list.SerializeToString(), len(stored.float_list.value)
    floats = np.frombuffer(packed[len(packed) - 4 * count :], "<f4")
    if feature.dtype == "bfloat16":
        return floats.view("<u2")[1::2].copy().view(feature.type.numpy)
    if feature.dtype == "float32":
        return floats.copy()
    with np.errstate(invalid="ignore"):
        return floats.astype(feature.type.numpy)
