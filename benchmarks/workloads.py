"""Seeded inputs for the benchmark."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SEQUENCE_FEATURES = {
    "id": {"dtype": "int64"},
    "signal": {"dtype": "float32", "shape": [None]},
    "tokens": {"dtype": "int64", "shape": [None]},
    "bbox": {"dtype": "float32", "shape": [None, 4]},
}


def make_sequences(path: Path, records: int) -> None:
    """An id, a float32 and an int64 sequence of length 5 to 60, and 0 to 14 boxes."""
    random = np.random.default_rng(0)
    steps = np.concatenate([[0], np.cumsum(random.integers(5, 61, records))])
    boxes = np.concatenate([[0], np.cumsum(random.integers(0, 15, records))])
    corners = random.random(4 * boxes[-1], np.float32)
    table = {
        "id": np.arange(records),
        "signal": pa.ListArray.from_arrays(steps, random.random(steps[-1], np.float32)),
        "tokens": pa.ListArray.from_arrays(steps, random.integers(0, 30_000, steps[-1])),
        "bbox": pa.ListArray.from_arrays(boxes, pa.ListArray.from_arrays(np.arange(0, len(corners) + 1, 4), corners)),
    }
    pq.write_table(pa.table(table), path, row_group_size=50_000)
