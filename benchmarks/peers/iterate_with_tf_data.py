"""Iterates a TFRecord file with tf.data, which checks its CRCs and parses nothing. Prints how long that took."""

import sys
import time

import tensorflow as tf


def main(path: str, batch_size: str) -> None:
    started = time.perf_counter()
    records = tf.data.TFRecordDataset(path, buffer_size=1 << 20)
    for _ in records.batch(int(batch_size)).prefetch(tf.data.AUTOTUNE):
        pass
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
