"""tfx-bsl's C++ encoder, which turns a whole Arrow batch into Examples. For the sequences only."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import tensorflow as tf
from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder


def lists(values: pa.Array, width: int) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(0, len(values) + 1, width), values)


def main(_: str, source: str, output: str) -> None:
    encoder = RecordBatchToExamplesEncoder()
    with tf.io.TFRecordWriter(f"{output}/data.tfrecord-0") as writer:
        for batch in pq.ParquetFile(source).iter_batches(16384):
            steps, boxes = (
                pc.list_value_length(batch[name]).to_numpy().astype(np.int64) for name in ("signal", "bbox")
            )
            corners = pc.list_flatten(batch["bbox"], recursive=True)
            columns = {
                "id": lists(batch["id"], 1),
                "signal": batch["signal"],
                "signal_shape": lists(pa.array(steps), 1),
                "tokens": batch["tokens"],
                "tokens_shape": lists(pa.array(steps), 1),
                "bbox": pa.ListArray.from_arrays(np.concatenate([[0], 4 * np.cumsum(boxes)]), corners),
                "bbox_shape": lists(pa.array(np.column_stack([boxes, np.full_like(boxes, 4)]).ravel()), 2),
            }
            for message in encoder.encode(pa.record_batch(columns)):
                writer.write(message)


if __name__ == "__main__":
    main(*sys.argv[1:])
