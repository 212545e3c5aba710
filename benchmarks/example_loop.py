"""The script that people write today: a loop over `tf.train.Example` and `TFRecordWriter`. It checks nothing."""

import sys
from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq
import tensorflow as tf


def integers(values: list[int]) -> Any:
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def floats(values: list[float]) -> Any:
    return tf.train.Feature(float_list=tf.train.FloatList(value=values))


def rows(lists: Any, width: int = 1) -> list[list[Any]]:
    """Through NumPy, which is several times faster than Arrow's `to_pylist`."""
    values, offsets = pc.list_flatten(lists, recursive=True).to_numpy().tolist(), lists.offsets.to_numpy()
    bounds = ((offsets - offsets[0]) * width).tolist()
    return [values[bounds[row] : bounds[row + 1]] for row in range(len(lists))]


def main(source: str, output: str) -> None:
    with tf.io.TFRecordWriter(output) as writer:
        for batch in pq.ParquetFile(source).iter_batches(4096):
            columns = (
                batch["id"].to_numpy().tolist(),
                rows(batch["signal"]),
                rows(batch["tokens"]),
                rows(batch["bbox"], 4),
            )
            for number, signal, tokens, bbox in zip(*columns, strict=True):
                feature = {
                    "id": integers([number]),
                    "signal": floats(signal),
                    "signal_shape": integers([len(signal)]),
                    "tokens": integers(tokens),
                    "tokens_shape": integers([len(tokens)]),
                    "bbox": floats(bbox),
                    "bbox_shape": integers([len(bbox) // 4, 4]),
                }
                writer.write(tf.train.Example(features=tf.train.Features(feature=feature)).SerializeToString())


if __name__ == "__main__":
    main(*sys.argv[1:])
