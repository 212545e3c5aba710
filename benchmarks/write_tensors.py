"""Passes so many bytes of TensorFlow tensors of varying length to `write`."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from shardwright.pipeline import write


def records(total: float) -> Iterator[dict[str, Any]]:
    random, size = np.random.default_rng(0), 0
    while size < total:
        frames = tf.constant(random.random((random.integers(100, 900), 128), np.float32))
        size += 4 * frames.shape.num_elements()
        yield {"frames": frames, "label": tf.constant(size % 10)}


if __name__ == "__main__":
    write(records(float(sys.argv[1])), sys.argv[2], splits={"train": 0.9, "validation": 0.1})
