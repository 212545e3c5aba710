"""Measures the peak memory of the whole process tree, for a large COCO file and for 5 GB passed to `write`."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import make_large_coco

GENERATOR = """
import numpy as np, tensorflow as tf
from shardwright.pipeline import write

def records():
    random, size = np.random.default_rng(0), 0
    while size < 5e9:
        frames = tf.constant(random.random((random.integers(100, 900), 128), np.float32))
        size += 4 * frames.shape.num_elements()
        yield {"frames": frames, "label": tf.constant(size % 10)}

write(records(), "out", splits={"train": 0.9, "validation": 0.1})
"""


def resident_bytes(pid: int) -> int:
    """Of a process and all below it. Pages that they share count for each."""
    with contextlib.suppress(OSError):
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096
        children = (file.read_text().split() for file in Path(f"/proc/{pid}/task").glob("*/children"))
        return own + sum(resident_bytes(int(child)) for some in children for child in some)
    return 0


def measure(name: str, command: list[str], folder: str) -> None:
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process:
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(0.02)
        log.seek(0)
        if process.returncode:
            sys.exit(log.read())
    print(f"{name:40}{peak / 1e9:6.2f} GB{time.perf_counter() - started:6.0f} s", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        measure("write, 5 GB of TensorFlow tensors", [sys.executable, "-c", GENERATOR], folder)
    with tempfile.TemporaryDirectory() as folder:
        make_large_coco(Path(folder, "coco.json"))
        config = {"source": {"format": "coco", "path": "coco.json", "images": False}, "output": "out"}
        Path(folder, "config.json").write_text(json.dumps(config))
        command = [str(Path(sys.executable).with_name("shardwright")), "build", "config.json"]
        measure("build, a COCO file of 1 GB", command, folder)


if __name__ == "__main__":
    main()
