"""Each check of a single record fires, and the verdicts are those that protobuf's own parse leads to."""

import math

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st

from generated import datasets, encode
from shardwright.inspection.validation.record import RecordChecks
from shardwright.inspection.wire.table import join_messages, read_table
from shardwright.records.messages import TensorProto
from shardwright.records.schema import Schema, make_feature
from support import messages_in


def check(messages, schema):
    return RecordChecks(read_table(*join_messages(messages)), np.ones(len(messages), bool), schema)


def check_record(message, schema):
    return check([message], schema).findings.get(0, [])


def fits_by_protobuf(message, schema):
    """Whether each key is the schema's, and each feature has the count of values that its shape needs."""
    try:
        stored = dict(tf.train.Example.FromString(message).features.feature)
        known = set(schema.dimensions)
        for one in schema.features.values():
            known |= (keys := {one.keys.values, one.keys.shape} - {None})
            if one.optional and keys.isdisjoint(stored):
                continue
            shape = list(stored[one.keys.shape].int64_list.value) if one.keys.shape else []
            for wanted, size in zip(shape if one.shape == "any" else one.shape, shape, strict=True):
                sizes = stored[wanted].int64_list.value if isinstance(wanted, str) else [wanted]
                assert size >= 0 and list(sizes) in ([None], [size])
            kind = one.type.list_kind if one.encoding == "list" else "bytes_list"
            values, needed = getattr(stored[one.keys.values], kind).value, math.prod(shape)
            assert stored[one.keys.values].WhichOneof("kind") == kind
            if one.encoding == "tensor":
                (proto,) = map(TensorProto.FromString, values)
                assert (proto.dtype, [dim.size for dim in proto.tensor_shape.dim]) == (one.type.tensor_code, shape)
                values = proto.string_val if one.type.is_text else [proto.tensor_content]
            if one.encoding == "list" or one.type.is_text:
                assert len(values) == needed
            else:
                assert list(map(len, values)) == [needed * one.type.itemsize]
    except (DecodeError, AssertionError, KeyError, ValueError):
        return False
    return stored.keys() <= known


def example(**lists):
    def feature(values):
        if values and isinstance(values[0], bytes):
            return {"bytes_list": {"value": values}}
        return {"float_list" if values and isinstance(values[0], float) else "int64_list": {"value": values}}

    # Messages that are joined merge, which keeps the keys in this order; the outer header is then made anew.
    entries = b"".join(tf.train.Features(feature={k: feature(v)}).SerializeToString() for k, v in lists.items())
    return tf.train.BytesList(value=[entries]).SerializeToString()


def tensor(values, dtype):
    return tf.io.serialize_tensor(tf.constant(values, dtype)).numpy()


RAW, LIST, TENSOR = ("uint16", (None, 4), "raw"), ("int32", ("n",), "list"), ("float32", (None,), "tensor")
FAULTS = {
    "int32 read as uint16": (
        RAW,
        {"x": [bytes(32)], "x_shape": [2, 4]},
        "x has 16 values, but its shape [2, 4] needs 8. The 32 bytes fit a 4-byte dtype (int32, uint32, float32); "
        "the schema says uint16.",
    ),
    "a tensor read as raw": (
        RAW,
        {"x": [tensor([[1, 2, 3, 4]], tf.int32)], "x_shape": [1, 4]},
        "TensorProto of int32 [1, 4]",
    ),
    "odd bytes": (RAW, {"x": [bytes(7)], "x_shape": [1, 4]}, "7 bytes, but its shape [1, 4] needs 8"),
    "two strings": (RAW, {"x": [bytes(8), bytes(8)], "x_shape": [1, 4]}, "2 byte strings"),
    "wrong fixed size": (RAW, {"x": [bytes(8)], "x_shape": [2, 2]}, "the schema says [null, 4]"),
    "wrong rank": (RAW, {"x": [bytes(8)], "x_shape": [4]}, "the schema says [null, 4]"),
    "negative sizes": (("uint8", "any", "raw"), {"x": [bytes(4)], "x_shape": [-2, -2]}, "negative"),
    "a product that wraps": (("uint8", "any", "raw"), {"x": [b""], "x_shape": [2**32, 2**32]}, "has 0 values"),
    "no shape": (RAW, {"x": [bytes(8)]}, "x_shape is missing"),
    "no values": (RAW, {"x_shape": [1, 4]}, "x is missing"),
    "wrong kind": (LIST, {"x": [1.0], "x_shape": [1], "n": [1]}, "stored as float_list"),
    "wrong count": (LIST, {"x": [1, 300, 3], "x_shape": [4], "n": [4]}, "3 values, but its shape [4] needs 4"),
    "wrong dimension": (LIST, {"x": [1], "x_shape": [1], "n": [2]}, "n is 1, but 2 is stored"),
    "no dimension": (LIST, {"x": [1], "x_shape": [1]}, "n is missing"),
    "an extra key": (LIST, {"x": [1], "x_shape": [1], "n": [1], "y": [1]}, "key 'y'"),
    "wrong tensor dtype": (TENSOR, {"x": [tensor([1], tf.int32)], "x_shape": [1]}, "TensorProto of int32 [1]"),
    "wrong tensor shape": (TENSOR, {"x": [tensor([[1]], tf.float32)], "x_shape": [1]}, "TensorProto of float32 [1, 1]"),
    "raw read as tensor": (TENSOR, {"x": [b"\xff" * 4], "x_shape": [1]}, "do not parse as a TensorProto"),
    "a tensor that only stands for its values": (
        TENSOR,
        {"x": [tf.make_tensor_proto(1.0, shape=[2]).SerializeToString()], "x_shape": [2]},
        "x has 0 values, but its shape [2] needs 2",
    ),
    "too few strings": (("string", (None,), "list"), {"x": [b"a"], "x_shape": [2]}, "1 value, but"),
}


@pytest.mark.parametrize(("kind", "lists", "expected"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named(kind, lists, expected):
    schema, message = Schema(features={"x": make_feature("x", *kind)}), example(**lists)
    ((_, found),) = check_record(message, schema)
    assert expected in found
    assert not fits_by_protobuf(message, schema)


@pytest.mark.parametrize(
    ("outer", "inner", "expected"),
    [
        ([2, 0], [1, 2], None),
        ([2, 0], [1, 1], "x has 3 values, but inner adds up to 2"),
        ([1, 2], [1, 2], "inner has 2 values, but outer adds up to 3"),
        ([2, 0], [4, -1], "inner has the negative length -1"),
        ([3, 1], [2**63 - 1, 2**63 - 1, 2, 3], "adds up to"),
    ],
)
def test_row_lengths_add_up(outer, inner, expected):
    features = {name: make_feature(name, "int64", (None,)) for name in ("x", "outer", "inner")}
    schema = Schema(features=features | {"x": features["x"].model_copy(update={"row_lengths": ("outer", "inner")})})
    message = example(x=[7, 8, 9], x_shape=[3], outer=outer, outer_shape=[2], inner=inner, inner_shape=[len(inner)])
    assert [expected in found for _, found in check_record(message, schema)] == ([True] if expected else [])


def test_the_sound_twin_of_those_faults_passes():
    schema = Schema(features={"x": make_feature("x", *LIST)})
    assert not check_record(example(x=[1, 300, 3], x_shape=[3], n=[3]), schema)


def test_what_is_no_example_is_named():
    ((_, found),) = check_record(b"\x0a\x7f", Schema(features={"x": make_feature("x", *LIST)}))
    assert "does not parse" in found


@given(datasets())
def test_sound_records_pass(dataset):
    schema, messages = dataset[0], list(messages_in(encode(*dataset)))
    assert check(messages, schema).is_sound.all() and all(fits_by_protobuf(one, schema) for one in messages)


@given(datasets(), st.integers(0, 2**32))
def test_nothing_passes_that_protobuf_faults(dataset, seed):
    schema, random, damaged = dataset[0], np.random.default_rng(seed), []
    for message in list(messages_in(encode(*dataset))) * 10:
        changed = bytearray(message)
        for _ in range(random.integers(1, 3)):
            at = int(random.integers(len(changed))) if changed else 0
            old = changed[at] if changed else 0
            changed[at : at + 1] = [[old ^ 1 << random.integers(8)], [(old + 1) % 256], [], [old, 128]][
                random.integers(4)
            ]
        damaged.append(bytes(changed))
    for message, passed in zip(damaged, check(damaged, schema).is_sound, strict=True):
        assert not passed or fits_by_protobuf(message, schema)
