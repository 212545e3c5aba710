"""Reads the sequences as TensorFlow's tutorial does: `parse_single_example`, then `padded_batch`."""

import glob
import sys
import time
from typing import Any

import tensorflow as tf

SPEC = {
    "id": tf.io.FixedLenFeature([], tf.int64),
    "signal": tf.io.FixedLenSequenceFeature([], tf.float32, allow_missing=True),
    "tokens": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
    "bbox": tf.io.FixedLenSequenceFeature([4], tf.float32, allow_missing=True),
}


def parse(serialized: Any) -> Any:
    return tf.io.parse_single_example(serialized, SPEC)


def main(dataset: str) -> None:
    started = time.perf_counter()
    records = tf.data.TFRecordDataset(sorted(glob.glob(f"{dataset}/*.tfrecord-*")), buffer_size=1 << 20)
    batches = records.map(parse, tf.data.AUTOTUNE).padded_batch(256).prefetch(tf.data.AUTOTUNE)
    total = sum(int(batch["tokens"].numpy().sum()) for batch in batches)
    print(time.perf_counter() - started, total)


if __name__ == "__main__":
    main(*sys.argv[1:])
