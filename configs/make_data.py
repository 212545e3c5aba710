"""Writes the tiny inputs in data/ that the example configs read. They are seeded, and committed."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageDraw

DATA = Path(__file__).with_name("data")
random = np.random.default_rng(0)


def place(name: str) -> Path:
    (DATA / name).parent.mkdir(parents=True, exist_ok=True)
    return DATA / name


def write_lines(name: str, records: Iterable[dict[str, Any]]) -> None:
    place(name).write_text("".join(json.dumps(record) + "\n" for record in records))


def decimals(count: int) -> list[float]:
    return random.random(count).round(3).tolist()


def make_arrays() -> None:
    for number, shape in enumerate([(6, 8), (5, 7, 3), (4, 4), (8, 6, 3)]):
        np.savez(place(f"pictures/{number}.npz"), image=random.integers(0, 256, shape, np.uint8), label=number % 2)
    for number, (steps, size) in enumerate([(2, 4), (3, 3), (1, 5)]):
        np.save(place(f"clips/{number}.npy"), random.random((steps, size, size, 2, 3), np.float32))
    corners = (np.sort(random.integers(0, 640, (count, 2, 2)), axis=1).reshape(-1, 4) for count in (2, 0, 3, 1, 4))
    write_lines("boxes.jsonl", ({"bbox": bbox.tolist()} for bbox in corners))
    write_lines(
        "sequences.jsonl",
        (
            {
                "pitch": decimals(steps),
                "energy": decimals(steps),
                "phoneme": random.integers(0, 40, steps).tolist(),
                "duration": random.integers(1, 9, steps).tolist(),
            }
            for steps in random.integers(1, 10, 40)
        ),
    )
    write_lines(
        "graph.jsonl",
        (
            {
                "node_feat": decimals(3),
                "pre_ids": list(range(node)),
                "next_ids": list(range(node + 1, 4)),
                "tags": ["root", "branch", "leaf"][: node % 3 + 1],
            }
            for node in range(4)
        ),
    )


def make_shapes() -> None:
    images, annotations = [], list[dict[str, Any]]()
    for number in range(1, 21):
        image = Image.new("RGB", (96, 64), "white")
        for slot in range(number % 4):
            size, kind = int(random.integers(12, 28)), int(random.integers(1, 3))
            x, y = 32 * slot + int(random.integers(0, 32 - size)), int(random.integers(0, 64 - size))
            draw = ImageDraw.Draw(image).ellipse if kind == 1 else ImageDraw.Draw(image).rectangle
            draw((x, y, x + size - 1, y + size - 1), "tomato" if kind == 1 else "steelblue")
            box = {"id": len(annotations) + 1, "image_id": number, "category_id": kind, "bbox": [x, y, size, size]}
            annotations.append(box)
        image.putpixel((number, 63), (0, 0, 0))  # so that the images with no shape differ
        image.save(place(f"shapes/images/{number}.png"))
        images.append({"id": number, "file_name": f"{number}.png", "width": 96, "height": 64})
    categories = [{"id": 1, "name": "circle"}, {"id": 2, "name": "square"}]
    write_lines("shapes/annotations.json", [{"images": images, "annotations": annotations, "categories": categories}])


def make_scans() -> None:
    patients = [f"{number:03d}" for number in range(1, 9)]
    rows = (f"{patient},{'healthy' if number % 2 else 'ill'}\n" for number, patient in enumerate(patients))
    place("scans/labels.csv").write_text("patient_id,diagnosis\n" + "".join(rows))
    for patient in patients:
        volume = random.integers(-1000, 1000, (random.integers(3, 7), 4, 4), np.int16)
        np.save(place(f"scans/ct/{patient}.npy"), volume)
        np.save(place(f"scans/masks/{patient}.npy"), volume > 0)


def make_events() -> None:
    for day in np.arange("2025-01-30", "2025-03-03", dtype="datetime64[D]"):
        table = {"amount": decimals(3), "quality": ["ok", "ok", "faulty"]}
        pq.write_table(pa.table(table), place(f"events/dt={day}/part-0.parquet"), store_schema=False)
    with h5py.File(place("hits.h5"), "w") as file:
        file.update(values=random.random((9, 3), np.float32), row_splits=[0, 2, 2, 7, 9, 9], energy=decimals(5))


if __name__ == "__main__":
    make_arrays()
    make_shapes()
    make_scans()
    make_events()
