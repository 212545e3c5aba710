"""TFRecord files as other tools write them: by plain TensorFlow, with none of the package's code."""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from typer.testing import CliRunner

from shardwright.pipeline.cli import app


def feature(value):
    if value is None or isinstance(value, tf.train.Feature):
        return tf.train.Feature() if value is None else value
    items = value if isinstance(value, list) else [value]
    if items and isinstance(items[0], bytes | str):
        return tf.train.Feature(bytes_list={"value": [one.encode() if isinstance(one, str) else one for one in items]})
    flat = np.ravel(value)
    return tf.train.Feature(**{"float_list" if flat.dtype.kind == "f" else "int64_list": {"value": flat.tolist()}})


def example(values):
    features = {key: feature(value) for key, value in values.items()}
    return tf.train.Example(features={"feature": features}).SerializeToString()


def sequence_example(context, lists):
    steps = {key: {"feature": list(map(feature, values))} for key, values in lists.items()}
    features = {key: feature(value) for key, value in context.items()}
    message = tf.train.SequenceExample(context={"feature": features}, feature_lists={"feature_list": steps})
    return message.SerializeToString()


def tensor(array):
    return tf.io.serialize_tensor(array).numpy()


def write_records(path, records, compression=""):
    """Each record is a dict for an Example, or a message."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record if isinstance(record, bytes) else example(record))
    return Path(path)


def command(*words):
    """Runs in this process, which spares a second of imports."""
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def answer(*words):
    return json.loads(command(*words, "--json").stdout)


def generated_reader(*words):
    ran, names = command("inspect", *words, "--code"), {}
    assert ran.exit_code == 0 and "shardwright" not in ran.stdout.partition("def load")[0], ran.output
    exec(ran.stdout, names)
    return names


def five_ways(count=12):
    """By name: the records as they are stored, and the arrays that they stand for."""
    random = np.random.default_rng(0)
    floats, integers = (lambda *shape: random.normal(size=shape).astype(np.float32)), random.integers
    ways = {name: ([], []) for name in ("pictures", "clips", "boxes", "raw boxes", "sequences", "graph")}

    def add(name, arrays, stored=None):
        ways[name][0].append(arrays | (stored or {}))
        ways[name][1].append(arrays)

    for n in range(count):
        image = integers(0, 256, (5 + n % 3, 7, 3)[: 2 + n % 2], np.uint8)
        add("pictures", {"image": image, "label": n % 3}, {"image": image.tobytes(), "shape": list(image.shape)})
        sizes = {"seq_steps": 2 + n % 3, "image_size": 4, "K": 2, "T": 3}
        clip = floats(sizes["seq_steps"], 4, 4, 2, 3)
        add("clips", {"input_seq": clip, **sizes}, {"input_seq": clip.tobytes()})
        add("boxes", {"bbox": floats(n % 4, 4)}, {"bbox_shape": [n % 4, 4]})
        boxes = integers(0, 2000, (n % 4, 4), np.uint16)
        add("raw boxes", {"bbox": boxes}, {"bbox": boxes.tobytes(), "bbox_shape": [n % 4, 4]})
        four = {"pitch": floats(n), "energy": floats(n), "phoneme": integers(0, 70, n, np.int32)}
        four["duration"] = integers(1, 9, n, np.int32)
        add("sequences", four, {name: tensor(one) for name, one in four.items()})
        tags = [b"tag %d" % tag for tag in range(n % 3)]
        node = {"node_feat": floats(3), "pre_ids": integers(0, 99, n % 4), "next_ids": integers(0, 99, n % 2)}
        add("graph", node | {"tags": np.array(tags, object)}, {"tags": tf.train.Feature(bytes_list={"value": tags})})
    return ways
