"""Seeded inputs for the benchmark."""

import json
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


def make_large_coco(path: Path) -> None:
    """1 GB: 120,000 images and 1,000,000 annotations with polygons, in random order."""
    random = np.random.default_rng(0)
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(120_000)]
    polygons = [json.dumps([(400 * random.random(116)).round(2).tolist()]) for _ in range(100)]
    with path.open("w") as file:
        file.write(f'{{"images": {json.dumps(images)}, "categories": [{{"id": 1, "name": "thing"}}], "annotations": [')
        for number, image in enumerate(random.integers(len(images), size=1_000_000).tolist()):
            box = f'"image_id": {image}, "category_id": 1, "bbox": [{number % 300}, 20.5, 100, 80]'
            file.write(f'{"," * (number > 0)}{{"id": {number}, {box}, "segmentation": {polygons[number % 100]}}}')
        file.write("]}")
