"""Seeded inputs for the benchmark, and the config that builds each."""

import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from PIL import Image

SEQUENCE_FEATURES: dict[str, dict[str, Any]] = {
    "id": {"dtype": "int64"},
    "signal": {"dtype": "float32", "shape": [None]},
    "tokens": {"dtype": "int64", "shape": [None]},
    "bbox": {"dtype": "float32", "shape": [None, 4]},
}
_GROUP = 50_000


@dataclass(frozen=True)
class Workload:
    format: str
    file: str
    records: int
    make: Callable[[Path, int], None]
    features: dict[str, Any] | None = None
    source: dict[str, Any] = field(default_factory=dict)

    def prepare(self, root: Path, scale: float) -> Path:
        """Makes the input, unless an earlier run has, and returns its path."""
        records = max(1, round(self.records * scale))
        folder = root / f"{self.file}-{records}"
        if not (folder / "done").exists():
            folder.mkdir(parents=True, exist_ok=True)
            self.make(folder / self.file, records)
            (folder / "done").touch()
        return folder / self.file

    def config(self, path: Path) -> dict[str, Any]:
        source = {"format": self.format, "path": str(path), **self.source}
        return {"name": "bench", "source": source} | ({"features": self.features} if self.features else {})


def _sequences(first: int, records: int) -> pa.Table:
    """An id, a float32 and an int64 sequence of length 5 to 60, and 0 to 14 boxes."""
    random = np.random.default_rng(first)
    steps = np.concatenate([[0], np.cumsum(random.integers(5, 61, records))])
    boxes = np.concatenate([[0], np.cumsum(random.integers(0, 15, records))])
    corners = random.random(4 * boxes[-1], np.float32)
    table = {
        "id": first + np.arange(records),
        "signal": pa.ListArray.from_arrays(steps, random.random(steps[-1], np.float32)),
        "tokens": pa.ListArray.from_arrays(steps, random.integers(0, 30_000, steps[-1])),
        "bbox": pa.ListArray.from_arrays(boxes, pa.ListArray.from_arrays(np.arange(0, len(corners) + 1, 4), corners)),
    }
    return pa.table(table)


def make_sequences(path: Path, records: int) -> None:
    with pq.ParquetWriter(path, _sequences(0, 1).schema) as writer:
        for first in range(0, records, _GROUP):
            writer.write_table(_sequences(first, min(_GROUP, records - first)))


def make_sequences_in_parts(path: Path, records: int) -> None:
    """100 files, a day each, and one more."""
    each = max(1, records // 100)
    for day in range(101):
        (folder := path / f"dt={np.datetime64('2025-01-01') + day}").mkdir(parents=True, exist_ok=True)
        pq.write_table(_sequences(day * each, each), folder / "part.parquet")


def make_json_lines(path: Path, records: int) -> None:
    with path.open("w") as file:
        for first in range(0, records, _GROUP):
            for record in _sequences(first, min(_GROUP, records - first)).to_pylist():
                signal, boxes = record["signal"], record["bbox"]
                record |= {"signal": np.round(signal, 6).tolist(), "bbox": np.round(boxes, 6).tolist()}
                file.write(json.dumps(record) + "\n")


def make_table(path: Path, records: int) -> None:
    """An id, eight floats, four integers and two words."""
    random = np.random.default_rng(0)
    words = np.array([f"word{number}" for number in range(1000)])
    columns: dict[str, Any] = {"id": np.arange(records)}
    columns |= {f"float{n}": random.random(records).round(6) for n in range(8)}
    columns |= {f"int{n}": random.integers(0, 10 ** (n + 1), records) for n in range(4)}
    columns |= {f"text{n}": random.choice(words, records) for n in range(2)}
    pyarrow.csv.write_csv(pa.table(columns), path)


def make_arrays(path: Path, records: int) -> None:
    random = np.random.default_rng(0)
    array = np.lib.format.open_memmap(path, "w+", np.uint8, (records, 224, 224, 3))
    for part in np.array_split(array, -(-records // 100)):
        part[...] = random.integers(0, 256, part.shape, np.uint8)
    array.flush()


def make_tiny_files(path: Path, records: int) -> None:
    """One npy a record, of 5 to 60 rows of 4 floats."""
    random = np.random.default_rng(0)
    for number in range(records):
        (folder := path / f"{number // 1000:03d}").mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{number:06d}.npy", random.random((random.integers(5, 61), 4), np.float32))


def make_coco(path: Path, records: int) -> None:
    """JPEGs of 640 x 480 and 120 kB, no two alike, with 0 to 14 boxes each."""
    random = np.random.default_rng(0)
    (folder := path.with_name("images")).mkdir(exist_ok=True)
    smooth = Image.fromarray(random.integers(0, 256, (60, 80, 3), np.uint8)).resize((1280, 960))
    scene = (np.asarray(smooth) + random.normal(0, 11, (960, 1280, 1))).clip(0, 255).astype(np.uint8)
    images, annotations = [], list[dict[str, Any]]()
    for number in range(records):
        top, left = divmod(number * 7919 % (480 * 640), 640)
        stream = io.BytesIO()
        Image.fromarray(scene[top : top + 480, left : left + 640]).save(stream, "jpeg", quality=85)
        (folder / f"{number:06d}.jpg").write_bytes(stream.getvalue())
        images.append({"id": number, "file_name": f"{number:06d}.jpg", "width": 640, "height": 480})
        for box in (random.random((random.integers(15), 4)) * (400, 300, 200, 150) + (0, 0, 10, 10)).round(2).tolist():
            category = int(random.integers(1, 81))
            annotation = {"id": len(annotations), "image_id": number, "category_id": category, "bbox": box}
            annotations.append(annotation | {"area": box[2] * box[3], "iscrowd": 0})
    categories = [{"id": number, "name": f"class{number}"} for number in range(1, 81)]
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))


def make_large_coco(path: Path, records: int) -> None:
    """1 kB of polygon an annotation, in random order, and no images."""
    random = np.random.default_rng(0)
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(records)]
    polygons = [json.dumps([(400 * random.random(116)).round(2).tolist()]) for _ in range(100)]
    with path.open("w") as file:
        file.write(f'{{"images": {json.dumps(images)}, "categories": [{{"id": 1, "name": "thing"}}], "annotations": [')
        for number, image in enumerate(random.integers(records, size=records * 25 // 3).tolist()):
            box = f'"image_id": {image}, "category_id": 1, "bbox": [{number % 300}, 20.5, 100, 80]'
            file.write(f'{"," if number else ""}{{"id": {number}, {box}, "segmentation": {polygons[number % 100]}}}')
        file.write("]}")


def make_many_images(path: Path, records: int) -> None:
    """COCO with three boxes an image on average, in random order and before `images`, and no image files."""
    random = np.random.default_rng(0)

    def annotations(first: int) -> Iterator[dict[str, Any]]:
        count = min(_GROUP, 3 * records - first)
        boxes = (random.random((count, 4)) * (400, 300, 200, 150) + (0, 0, 10, 10)).round(2).tolist()
        owners = random.integers((0, 1), (records, 81), (count, 2)).tolist()
        for number, (box, (image, category)) in enumerate(zip(boxes, owners, strict=True), first):
            yield {"id": number, "image_id": image, "category_id": category, "bbox": box, "iscrowd": 0}

    lists = {
        "annotations": (one for first in range(0, 3 * records, _GROUP) for one in annotations(first)),
        "images": ({"id": n, "file_name": f"{n:012d}.jpg", "width": 640, "height": 480} for n in range(records)),
    }
    with path.open("w") as file:
        file.write("{")
        for key, items in lists.items():
            file.write(f'"{key}": [{json.dumps(next(items))}')
            file.writelines(f",{json.dumps(item)}" for item in items)
            file.write("],")
        categories = [{"id": number, "name": f"class{number}"} for number in range(1, 81)]
        file.write(f'"categories": {json.dumps(categories)}}}')


SEQUENCES = Workload("parquet", "sequences.parquet", 1_000_000, make_sequences, SEQUENCE_FEATURES)
SEQUENCES_IN_PARTS = Workload("parquet", "days", 1_000_000, make_sequences_in_parts, SEQUENCE_FEATURES)
ARRAYS = Workload("npy", "image.npy", 10_000, make_arrays)
DETECTION = Workload("coco", "coco.json", 10_000, make_coco)
JSON_LINES = Workload("jsonl", "sequences.jsonl", 500_000, make_json_lines, SEQUENCE_FEATURES)
TABLE = Workload("csv", "table.csv", 1_000_000, make_table)
TINY_FILES = Workload("npy", "tiny", 100_000, make_tiny_files, source={"records": "files"})
LARGE_COCO = Workload("coco", "large.json", 120_000, make_large_coco, source={"images": False})
MANY_IMAGES = Workload("coco", "many.json", 2_000_000, make_many_images, source={"images": False})
