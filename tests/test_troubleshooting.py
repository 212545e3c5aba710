"""Each message that docs/troubleshooting.md quotes is one that TensorFlow gives."""

import re

import numpy as np
import pytest
import tensorflow as tf

from examples import command, example, tensor, write_records
from support import ROOT

PAGE = (ROOT / "docs" / "troubleshooting.md").read_text()
BOXES = np.arange(8, dtype="i4").tobytes()


def read(project, edit=bytes, written="", read_as=""):
    content = write_records(project.path("a"), [bytes(52428800 - 16), b"last"], written).read_bytes()
    list(tf.data.TFRecordDataset(str(project.write("a", edit(content))), read_as))


def parse(message, dtype="int64"):
    tf.io.parse_single_example(message, {"label": tf.io.FixedLenFeature([], dtype)})


FAULTS = [
    lambda project: read(project, written="GZIP"),
    lambda project: read(project, lambda content: content[:-20] + b"?" + content[-19:]),
    lambda project: read(project, lambda content: content[:-1]),
    lambda project: read(project, read_as="GZIP"),
    lambda _: parse(b'{"label": 1}'),
    lambda _: parse(example({"x": 1})),
    lambda _: parse(example({"label": [1, 2]})),
    lambda _: parse(example({"label": 1.5})),
    lambda _: tf.reshape(tf.io.decode_raw(BOXES, tf.uint16), [2, 4]),
    lambda _: tf.io.decode_raw(bytes(15), tf.float32),
    lambda _: tf.io.parse_tensor(tensor([1]), tf.float32),
    lambda _: tf.io.parse_tensor(BOXES, tf.int32),
    lambda _: tf.io.decode_image(BOXES),
    lambda _: list(tf.data.Dataset.range(1, 3).map(tf.range).batch(2)),
]


def test_the_messages(project):
    quoted = [match[1] for match in re.findall(r"^\| (``?)(.+?)\1 \|", PAGE, re.MULTILINE)]
    for message, fault in zip(quoted, FAULTS, strict=True):
        with pytest.raises(tf.errors.OpError, match=re.escape(message)):
            fault(project)
            pytest.fail(f"TensorFlow did not say: {message}")


def test_the_example_of_a_schema(project):
    path = write_records(project.path("train.tfrecord"), [{"bbox": BOXES, "bbox_shape": [2, 4]}])
    schema = project.write("reader.yaml", re.findall(r"echo '(.*)' >", PAGE)[0])
    assert command("validate", path, "--schema", schema).stdout.splitlines()[0] in PAGE.splitlines()
