"""Parses a batch of serialized records into flat tensors. `load` and validation both use this."""

import functools
import math
from typing import Any, NamedTuple

import tensorflow as tf

from shardwright.records.schema import Feature, Schema

_LIST_DTYPES = {"int64_list": tf.int64, "float_list": tf.float32, "bytes_list": tf.string}
_SIGNED_TWINS = {"uint32": tf.int32, "uint64": tf.int64}  # decode_raw has no kernel for the unsigned ones


class Flat(NamedTuple):
    """One feature of a batch."""

    values: tf.Tensor  # all records' values end to end
    counts: tf.Tensor  # (batch,); 0 where the feature is absent
    shapes: tf.Tensor  # (batch, highest rank); axes past a record's rank are 1, and those of an absent feature 0
    ranks: tf.Tensor
    present: tf.Tensor


def parse_batch(serialized: tf.Tensor, schema: Schema) -> dict[str, Flat]:
    spec: dict[str, Any] = {}
    for feature in schema.features.values():
        spec |= _parsing_spec(feature)
    parsed = tf.io.parse_example(serialized, spec)
    size = tf.size(serialized, tf.int64)

    @functools.cache  # a wide table has thousands of features, and each operation takes a millisecond to trace
    def frame(shape: tuple[int, ...]) -> Flat:
        """All but the values of a feature that every record has in one shape. In their place is their count."""
        ones = tf.ones([size], tf.int64)
        shapes = ones[:, None] * tf.constant(shape, tf.int64, [len(shape)])
        return Flat([size * math.prod(shape)], ones * math.prod(shape), shapes, ones * len(shape), ones > 0)

    flats = {}
    for name, feature in schema.features.items():
        if (shape := _uniform_shape(feature)) is None:
            flats[name] = _flatten(feature, parsed, size)
        else:
            values = _decode(feature, parsed[feature.keys.values])
            flats[name] = frame(shape)._replace(values=tf.reshape(values, frame(shape).values))
    return flats


def tensorflow_dtype(feature: Feature) -> tf.DType:
    return tf.string if feature.type.is_text else tf.as_dtype(feature.dtype)


def _uniform_shape(feature: Feature) -> tuple[int, ...] | None:
    shape = feature.fixed_shape
    return shape if shape is not None and 0 not in shape and not feature.optional else None


def _parsing_spec(feature: Feature) -> dict[str, Any]:
    is_list = feature.encoding == "list"
    dtype = _LIST_DTYPES[str(feature.type.list_kind)] if is_list else tf.string
    if (shape := _uniform_shape(feature)) is not None:
        return {feature.keys.values: tf.io.FixedLenFeature([math.prod(shape)] if is_list else [], dtype)}
    is_ragged = is_list or feature.optional
    spec = {
        feature.keys.values: tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
        if is_ragged
        else tf.io.FixedLenFeature([], dtype)
    }
    if feature.keys.shape:
        if feature.shape == "any" or feature.optional:
            spec[feature.keys.shape] = tf.io.RaggedFeature(tf.int64, row_splits_dtype=tf.int64)
        else:
            spec[feature.keys.shape] = tf.io.FixedLenFeature([len(feature.shape)], tf.int64)
    return spec


def _flatten(feature: Feature, parsed: dict[str, Any], size: tf.Tensor) -> Flat:
    stored = parsed[feature.keys.values]
    sizes = parsed[feature.keys.shape] if feature.keys.shape else tf.zeros([size, 0], tf.int64)
    if isinstance(sizes, tf.RaggedTensor):
        ranks = sizes.row_lengths()
        shapes = sizes.to_tensor(1, shape=None if feature.shape == "any" else [None, len(feature.shape)])
    else:
        ranks, shapes = tf.fill([size], tf.constant(len(feature.shape), tf.int64)), sizes

    counts, present = tf.reduce_prod(shapes, axis=1), tf.fill([size], True)
    if feature.optional:
        present = (stored.row_lengths() > 0) | ((ranks > 0) if feature.keys.shape else False)
        counts *= tf.cast(present, tf.int64)
        shapes *= tf.cast(present, tf.int64)[:, None]
    values = _decode(feature, stored.values if feature.encoding == "list" or feature.optional else stored)
    # This fails if the shapes and the values disagree, where a later slice could go unnoticed.
    return Flat(tf.reshape(values, [tf.reduce_sum(counts)]), counts, shapes, ranks, present)


def _decode(feature: Feature, stored: tf.Tensor) -> tf.Tensor:
    if feature.encoding == "tensor":
        field = "string_val" if feature.type.is_text else "tensor_content"
        padded = tf.concat([stored, [b""]], 0)  # decode_proto refuses an empty batch
        sizes, (strings,) = tf.io.decode_proto(padded, "tensorflow.TensorProto", [field], [tf.string])
        stored = tf.boolean_mask(strings, tf.sequence_mask(sizes[:, 0], tf.shape(strings)[1]))
    if feature.type.is_text:
        return stored
    if feature.encoding == "list":
        return _narrow(feature, stored)
    dtype = tensorflow_dtype(feature)
    content = tf.strings.reduce_join(stored) if _uniform_shape(feature) is None else stored
    values = tf.io.decode_raw(content, _SIGNED_TWINS.get(feature.dtype, dtype))
    return tf.bitcast(values, dtype) if feature.dtype in _SIGNED_TWINS else values


def _narrow(feature: Feature, values: tf.Tensor) -> tf.Tensor:
    if feature.dtype == "uint64":
        return tf.bitcast(values, tf.uint64)
    if feature.dtype == "bfloat16":  # the upper half of the float32: a cast would flush the smallest values to 0
        return tf.bitcast(tf.bitcast(values, tf.uint16)[..., 1], tf.bfloat16)
    return tf.cast(values, tensorflow_dtype(feature))
