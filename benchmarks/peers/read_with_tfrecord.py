"""Reads every record with the `tfrecord` package, in the stored shapes. It checks no CRC, and has no random access."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from tfrecord.reader import tfrecord_loader


def main(dataset: str) -> None:
    started, sizes = time.perf_counter(), 0
    features = json.loads(Path(dataset, "manifest.json").read_text())["schema"]["features"].values()
    layout = [
        (one["keys"]["values"], one["keys"]["shape"], one["encoding"] == "raw" and one["dtype"]) for one in features
    ]
    for shard in sorted(Path(dataset).glob("*.tfrecord-*")):
        for stored in tfrecord_loader(str(shard), None):
            arrays = [
                (np.frombuffer(stored[values], raw) if raw else stored[values]).reshape(stored[shape] if shape else ())
                for values, shape, raw in layout
            ]
            sizes += sum(array.size * array.ndim + (int(array.flat[-1]) if array.size else 0) for array in arrays)
    print(time.perf_counter() - started, sizes)


if __name__ == "__main__":
    main(*sys.argv[1:])
