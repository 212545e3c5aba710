"""Parses a batch of serialized records into flat tensors. `load` and validation both use this.

It names TensorFlow's operations and does not import them, so that validation can run it through TensorFlow's C library,
which loads in a tenth of the time of the Python package.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from shardwright.records.dtypes import DTYPES, SIGNED_TWINS, Array
from shardwright.records.schema import Feature, Schema

Tensor = Any

_LIST_DTYPES = {"int64_list": "int64", "float_list": "float32", "bytes_list": "bytes"}
_INT64 = DTYPES["int64"].tensor_code


class Operations(Protocol):
    def __call__(self, name: str, /, **arguments: Any) -> Any:
        """Runs one of `tf.raw_ops`, given its inputs in its own order. Several outputs come as one flat list."""


class Flat(NamedTuple):
    """One feature of a batch."""

    values: Tensor  # all records' values end to end
    counts: Tensor  # (batch,); 0 where the feature is absent
    shapes: Tensor  # (batch, highest rank); axes past a record's rank are 1, and those of an absent feature 0
    ranks: Tensor
    present: Tensor


class _Key(NamedTuple):
    dtype: str
    shape: list[int] | None  # None: a list of any length
    has_steps: bool = False


_Keys = dict[str, _Key]


class _Stored(NamedTuple):
    values: Tensor
    row_splits: Tensor | None = None


def parse_batch(run: Operations, serialized: Tensor, schema: Schema) -> dict[str, Flat]:
    keys = {key: kind for feature in schema.features.values() for key, kind in _keys_of(feature).items()}
    parser = _Parser(run, serialized, keys)
    return {name: parser.flatten(feature) for name, feature in schema.features.items()}


def _uniform_shape(feature: Feature) -> tuple[int, ...] | None:
    shape = feature.fixed_shape
    return shape if shape is not None and 0 not in shape and not (feature.optional or feature.sequence) else None


def _keys_of(feature: Feature) -> _Keys:
    is_list = feature.encoding == "list"
    dtype = _LIST_DTYPES[str(feature.type.list_kind)] if is_list else "bytes"
    if (shape := _uniform_shape(feature)) is not None:
        return {feature.keys.values: _Key(dtype, [math.prod(shape)] if is_list else [])}
    keys = {
        feature.keys.values: _Key(
            dtype, None if is_list or feature.optional or feature.sequence else [], feature.sequence
        )
    }
    if feature.keys.shape:
        rank_varies = feature.shape == "any" or feature.optional
        keys[feature.keys.shape] = _Key("int64", None if rank_varies else [len(feature.shape)])
    return keys


def _parse_examples(run: Operations, serialized: Tensor, dense: _Keys, defaults: list[Array], ragged: _Keys) -> Any:
    return run(
        "ParseExampleV2",
        serialized=serialized,
        names=_strings(),
        sparse_keys=_strings(),
        dense_keys=_strings(*dense),
        ragged_keys=_strings(*ragged),
        dense_defaults=defaults,
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=_codes(ragged),
        ragged_split_types=[_INT64] * len(ragged),
        dense_shapes=[kind.shape for kind in dense.values()],
    )


def _parse_sequences(
    run: Operations, serialized: Tensor, dense: _Keys, defaults: list[Array], ragged: _Keys, lists: _Keys
) -> Any:
    return run(
        "ParseSequenceExampleV2",
        serialized=serialized,
        debug_name=_strings(),
        context_sparse_keys=_strings(),
        context_dense_keys=_strings(*dense),
        context_ragged_keys=_strings(*ragged),
        feature_list_sparse_keys=_strings(),
        feature_list_dense_keys=_strings(),
        feature_list_ragged_keys=_strings(*lists),
        feature_list_dense_missing_assumed_empty=np.zeros(0, bool),
        context_dense_defaults=defaults,
        context_ragged_value_types=_codes(ragged),
        context_ragged_split_types=[_INT64] * len(ragged),
        context_dense_shapes=[kind.shape for kind in dense.values()],
        feature_list_ragged_value_types=_codes(lists),
        feature_list_ragged_split_types=[_INT64] * len(lists),
    )


def _codes(keys: _Keys) -> list[int]:
    return [DTYPES[kind.dtype].tensor_code for kind in keys.values()]


class _Parser:
    def __init__(self, run: Operations, serialized: Tensor, keys: _Keys) -> None:
        self._run = run
        self._batch = run("Shape", input=serialized, out_type=_INT64)
        # A wide table has thousands of features, and each operation takes a millisecond to trace.
        self._frames: dict[tuple[int, ...], Flat] = {}
        dense = {key: kind for key, kind in keys.items() if kind.shape is not None}
        ragged = {key: kind for key, kind in keys.items() if kind.shape is None and not kind.has_steps}
        lists = {key: kind for key, kind in keys.items() if kind.has_steps}
        defaults = [_strings() if kind.dtype == "bytes" else np.zeros(0, kind.dtype) for kind in dense.values()]
        if lists:
            outputs = _parse_sequences(run, serialized, dense, defaults, ragged, lists)
        else:  # to which a SequenceExample is its context
            outputs = _parse_examples(run, serialized, dense, defaults, ragged)
        outputs = outputs if isinstance(outputs, list) else [outputs]
        context = len(dense) + len(ragged)
        splits = [None] * len(dense) + outputs[context : context + len(ragged)]
        self._stored = dict(zip([*dense, *ragged], map(_Stored, outputs, splits), strict=True))
        # A feature list's values are end to end. The context has their shape.
        self._stored |= dict(zip(lists, map(_Stored, outputs[context + len(ragged) :]), strict=False))

    def flatten(self, feature: Feature) -> Flat:
        run, stored = self._run, self._stored[feature.keys.values]
        values = self._decode(feature, stored.values)
        if (shape := _uniform_shape(feature)) is not None:
            frame = self._uniform(shape)
            return frame._replace(values=run("Reshape", tensor=values, shape=frame.values))

        scalar = self._uniform(())
        shapes, ranks = self._shapes(feature) if feature.keys.shape else (scalar.shapes, scalar.ranks)
        counts, present = run("Prod", input=shapes, axis=np.int32(1)), scalar.present
        if feature.optional:
            held = ranks if feature.sequence else run("AddV2", x=self._lengths(stored), y=ranks)
            present = run("Greater", x=held, y=np.int64(0))
            ones = run("Cast", x=present, DstT=_INT64)
            counts = run("Mul", x=counts, y=ones)
            shapes = run("Mul", x=shapes, y=run("ExpandDims", input=ones, axis=np.int32(1)))
        # This fails if the shapes and the values disagree, where a later slice could go unnoticed.
        total = run("Sum", input=counts, axis=np.int32(0), keep_dims=True)
        return Flat(run("Reshape", tensor=values, shape=total), counts, shapes, ranks, present)

    def _uniform(self, shape: tuple[int, ...]) -> Flat:
        """All but the values of a feature that every record has in one shape. In their place is their count."""
        if shape not in self._frames:
            run, count = self._run, np.int64(math.prod(shape))
            ones = run("ExpandDims", input=self._each(np.int64(1)), axis=np.int32(1))
            self._frames[shape] = Flat(
                values=run("Mul", x=self._batch, y=count),
                counts=self._each(count),
                shapes=run("Mul", x=ones, y=np.array(shape, np.int64)),
                ranks=self._each(np.int64(len(shape))),
                present=self._each(np.True_),
            )
        return self._frames[shape]

    def _each(self, value: np.generic) -> Tensor:
        return self._run("Fill", dims=self._batch, value=value)

    def _shapes(self, feature: Feature) -> tuple[Tensor, Tensor]:
        stored = self._stored[str(feature.keys.shape)]
        if stored.row_splits is None:
            return stored.values, self._each(np.int64(len(feature.shape)))
        shapes = self._run(
            "RaggedTensorToTensor",
            shape=np.array([-1, -1 if feature.shape == "any" else len(feature.shape)], np.int64),
            values=stored.values,
            default_value=np.int64(1),
            row_partition_tensors=[stored.row_splits],
            row_partition_types=["ROW_SPLITS"],
        )
        return shapes, self._lengths(stored)

    def _lengths(self, stored: _Stored) -> Tensor:
        starts, ends = (
            self._run("Slice", input=stored.row_splits, begin=np.array([first], np.int64), size=self._batch)
            for first in (0, 1)
        )
        return self._run("Sub", x=ends, y=starts)

    def _decode(self, feature: Feature, stored: Tensor) -> Tensor:
        run, code = self._run, feature.type.tensor_code
        if feature.encoding == "tensor":
            stored = self._tensor_field(stored, "string_val" if feature.type.is_text else "tensor_content")
        if feature.type.is_text:
            return stored
        if feature.encoding == "list":
            return self._narrow(feature, stored)
        if _uniform_shape(feature) is None:
            stored = run("ReduceJoin", inputs=stored, reduction_indices=np.int32(0))
        if twin := SIGNED_TWINS.get(feature.dtype):
            return run("Bitcast", input=run("DecodeRaw", bytes=stored, out_type=DTYPES[twin].tensor_code), type=code)
        return run("DecodeRaw", bytes=stored, out_type=code)

    def _tensor_field(self, protos: Tensor, field: str) -> Tensor:
        """The strings in one field of each TensorProto, end to end."""
        run = self._run
        sizes, strings = run(
            "DecodeProtoV2",
            bytes=run("ConcatV2", values=[protos, _strings("")], axis=np.int32(0)),  # it refuses an empty batch
            message_type="tensorflow.TensorProto",
            field_names=[field],
            output_types=[DTYPES["bytes"].tensor_code],
        )
        _, width = run("Unpack", value=run("Shape", input=strings), num=2)
        is_used = run("Less", x=run("Range", start=np.int32(0), limit=width, delta=np.int32(1)), y=sizes)
        return run("GatherNd", params=strings, indices=run("Where", condition=is_used))

    def _narrow(self, feature: Feature, values: Tensor) -> Tensor:
        run, code = self._run, feature.type.tensor_code
        if feature.dtype in _LIST_DTYPES.values():
            return values
        if feature.dtype == "uint64":
            return run("Bitcast", input=values, type=code)
        if feature.dtype == "bfloat16":  # the upper half of the float32: a cast would flush the smallest values to 0
            _, upper = run("Unpack", value=run("Bitcast", input=values, type=code), num=2, axis=-1)
            return upper
        return run("Cast", x=values, DstT=code)


def _strings(*texts: str) -> Array:
    return np.array([text.encode() for text in texts], object)
