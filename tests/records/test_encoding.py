"""The hand-written encoder against protobuf's and TensorFlow's own code."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from generated import KINDS, datasets, encode, named_sizes
from shardwright.records.encoding import wire
from shardwright.records.reading.operations import run_operation
from shardwright.records.reading.parse import parse_batch
from support import assert_same, decode_example, messages_in


def check_against_parsers(schema, records):
    messages = list(messages_in(encode(schema, records)))
    features = schema.model_dump()["features"]
    for message, record in zip(messages, records, strict=True):
        example, decoded = tf.train.Example.FromString(message), decode_example(message, features)
        assert example.ByteSize() == len(message)
        assert decoded.keys() == record.keys()
        for name, array in record.items():
            assert_same(decoded[name], array)
            if features[name]["encoding"] == "tensor" and array.size:
                tensor = tf.constant(array, tf.string if array.dtype == object else None)
                assert example.features.feature[name].bytes_list.value == [tf.io.serialize_tensor(tensor).numpy()]
        for dimension, size in named_sizes(schema, record).items():
            assert example.features.feature[dimension].int64_list.value == [size]

    for name, flat in parse_batch(run_operation, tf.constant(messages), schema).items():
        values, counts, shapes, ranks, present = (tensor.numpy() for tensor in flat)
        assert present.tolist() == [name in record for record in records]
        for record, own, shape, rank in zip(records, np.split(values, np.cumsum(counts)), shapes, ranks, strict=False):
            if name in record:
                assert_same(own.reshape(shape[:rank]), record[name])


@pytest.mark.parametrize("kind", KINDS, ids="-".join)
@settings(max_examples=8)
@given(st.data())
def test_every_dtype_and_encoding_parses_to_what_went_in(kind, data):
    check_against_parsers(*data.draw(datasets(st.just([kind]))))


@given(datasets())
def test_several_features_parse_to_what_went_in(dataset):
    check_against_parsers(*dataset)


@given(st.lists(st.integers(0, 64).flatmap(lambda bits: st.integers(0, 2**bits - 1)), min_size=1))
def test_varints_are_protobufs(numbers):
    signed = np.array(numbers, np.uint64).view(np.int64)
    (packed,) = wire.packed_varints(signed, np.array([0, len(numbers)])).to_pylist()
    assert wire.field_header(1, len(packed)) + packed == tf.train.Int64List(value=signed).SerializeToString()


@settings(max_examples=10)
@given(dataset=datasets())
def test_frames_are_tensorflows(dataset, tmp_path_factory):
    content, path = encode(*dataset), tmp_path_factory.mktemp("frames") / "theirs"
    with tf.io.TFRecordWriter(str(path)) as writer:
        for message in messages_in(content):
            writer.write(message)
    assert path.read_bytes() == content
