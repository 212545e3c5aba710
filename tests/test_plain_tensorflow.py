"""The five common ways of reading. Another process builds the examples: this file imports none of the package."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

CONFIGS = Path(__file__).parent.parent / "configs"
BYTES, INTEGER = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature([], tf.int64)


BUILD_ALL = """
import sys
from shardwright.pipeline import build
for config in sys.argv[1:]:
    build(config)
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    copy = shutil.copytree(CONFIGS, tmp_path_factory.mktemp("plain") / "configs")
    configs = [copy / f"{name}.yaml" for name in ("pictures", "clips", "boxes", "boxes_raw", "sequences", "graph")]
    for config in configs:
        config.write_text(config.read_text() + "shuffle: false\n")
    subprocess.run([sys.executable, "-c", BUILD_ALL, *configs], check=True)

    def parse(name, spec):
        root = copy.parent / "out" / name
        version = root / (root / "LATEST").read_text().strip()
        files = sorted(tf.io.gfile.glob(f"{version}/{name}-train.tfrecord-*"))
        return list(tf.data.TFRecordDataset(files).map(lambda record: tf.io.parse_single_example(record, spec)))

    return parse


def lines(name):
    return [json.loads(line) for line in (CONFIGS / "data" / name).read_text().splitlines()]


def test_grey_and_colour_images_as_raw(read):
    records = read("pictures", {"image": BYTES, "shape": tf.io.VarLenFeature(tf.int64), "label": INTEGER})
    given = [np.load(path) for path in sorted(CONFIGS.glob("data/pictures/*.npz"))]
    assert {one["image"].ndim for one in given} == {2, 3}
    for record, one in zip(records, given, strict=True):
        image = tf.reshape(tf.io.decode_raw(record["image"], tf.uint8), record["shape"].values)
        np.testing.assert_array_equal(image, one["image"], strict=True)
        assert record["label"] == one["label"]


def test_a_clip_reshaped_from_scalars(read):
    axes = ["seq_steps", "image_size", "image_size", "K", "T"]
    records = read("clips", {"input_seq": BYTES, **dict.fromkeys(axes, INTEGER)})
    for record, path in zip(records, sorted(CONFIGS.glob("data/clips/*.npy")), strict=True):
        clip = tf.reshape(tf.io.decode_raw(record["input_seq"], tf.float32), [record[axis] for axis in axes])
        np.testing.assert_array_equal(clip, np.load(path), strict=True)


@pytest.mark.parametrize(
    ("name", "spec", "decode"),
    [
        ("boxes", tf.io.VarLenFeature(tf.float32), tf.sparse.to_dense),
        ("boxes_raw", BYTES, lambda content: tf.io.decode_raw(content, tf.uint16)),
    ],
)
def test_boxes_with_their_shape(read, name, spec, decode):
    records = read(name, {"bbox": spec, "bbox_shape": tf.io.FixedLenFeature([2], tf.int64)})
    boxes = [tf.reshape(decode(record["bbox"]), record["bbox_shape"]).numpy() for record in records]
    assert [one.tolist() for one in boxes] == [line["bbox"] for line in lines("boxes.jsonl")]
    assert boxes[1].shape == (0, 4)


def test_sequences_as_tensors(read):
    dtypes = {"pitch": np.float32, "energy": np.float32, "phoneme": np.int32, "duration": np.int32}
    records = read("sequences", {"steps": INTEGER, **dict.fromkeys(dtypes, BYTES)})
    for record, line in zip(records, lines("sequences.jsonl"), strict=True):
        for name, dtype in dtypes.items():
            np.testing.assert_array_equal(
                tf.io.parse_tensor(record[name], dtype), np.array(line[name], dtype), strict=True
            )
            assert record["steps"] == len(line[name])


def test_a_graph_node(read):
    lists = {"pre_ids": tf.int64, "next_ids": tf.int64, "tags": tf.string}
    spec = {name: tf.io.VarLenFeature(dtype) for name, dtype in lists.items()}
    records = read("graph", {"node_feat": tf.io.FixedLenFeature([3], tf.float32), **spec})
    for record, line in zip(records, lines("graph.jsonl"), strict=True):
        np.testing.assert_array_equal(record["node_feat"], np.float32(line["node_feat"]))
        line["tags"] = [tag.encode() for tag in line["tags"]]
        assert all(record[name].values.numpy().tolist() == line[name] for name in lists)
