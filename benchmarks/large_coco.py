"""Measures the peak memory of a build from a COCO file of about 1 GB, with annotations in random order."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

IMAGES, ANNOTATIONS = 120_000, 1_000_000


def write_coco(path: Path) -> None:
    random = np.random.default_rng(0)
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(IMAGES)]
    polygons = [json.dumps([(400 * random.random(116)).round(2).tolist()]) for _ in range(100)]
    with path.open("w") as file:
        file.write(f'{{"images": {json.dumps(images)}, "categories": [{{"id": 1, "name": "thing"}}], "annotations": [')
        for number, image in enumerate(random.integers(IMAGES, size=ANNOTATIONS).tolist()):
            box = f'"image_id": {image}, "category_id": 1, "bbox": [{number % 300}, 20.5, 100, 80]'
            file.write(f'{"," * (number > 0)}{{"id": {number}, {box}, "segmentation": {polygons[number % 100]}}}')
        file.write("]}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source, config = Path(scratch, "coco.json"), Path(scratch, "config.json")
        write_coco(source)
        config.write_text(
            json.dumps({"source": {"format": "coco", "path": source.name, "images": False}, "output": "o"})
        )
        started = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("shardwright"), "build", config], check=True)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        seconds = time.perf_counter() - started
        print(f"{source.stat().st_size / 1e9:.2f} GB file: {seconds:.0f} s, {peak / 1e9:.2f} GB at the peak")


if __name__ == "__main__":
    main()
