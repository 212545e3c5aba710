"""Times whole builds, start-up and validation included, against the loop that they replace."""

import argparse
import itertools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import SEQUENCE_FEATURES, make_sequences

LOOP = "tf.train.Example loop"


def timed(command: list[str]) -> float:
    started = time.perf_counter()
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{finished.stderr}")
    return time.perf_counter() - started


def require_same_records(dataset: Path, loop_file: Path) -> None:
    import tensorflow as tf

    shards = sorted(map(str, (dataset / (dataset / "LATEST").read_text().strip()).glob("*.tfrecord-*")))
    ours, theirs = (
        tf.data.TFRecordDataset(files).batch(10_000).as_numpy_iterator() for files in (shards, str(loop_file))
    )
    for number, (a, b) in enumerate(zip(*map(itertools.chain.from_iterable, (ours, theirs)), strict=True)):
        if tf.train.Example.FromString(a) != tf.train.Example.FromString(b):
            sys.exit(f"Record {number} differs between the build and the loop.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        source, config, loop_file = folder / "sequences.parquet", folder / "config.json", folder / "loop.tfrecord"
        make_sequences(source, arguments.records)
        settings = {
            "source": {"format": "parquet", "path": source.name},
            "features": SEQUENCE_FEATURES,
            "output": "out",
        }
        config.write_text(json.dumps(settings))
        build = [str(Path(sys.executable).with_name("shardwright")), "build", str(config)]
        commands = {
            LOOP: [sys.executable, str(Path(__file__).with_name("example_loop.py")), str(source), str(loop_file)],
            "shardwright, shuffled": build,
            "shardwright, shuffle: false": [*build, "--set", "shuffle=false"],
        }
        times: dict[str, list[float]] = {name: [] for name in commands}
        for _, (name, command) in itertools.product(range(arguments.runs), commands.items()):
            shutil.rmtree(folder / "out", ignore_errors=True)
            times[name].append(timed(command))
        require_same_records(folder / "out", loop_file)

    print(f"{arguments.records:,} records; median of {arguments.runs} interleaved runs")
    for name, seconds in times.items():
        ratio = statistics.median(times[LOOP]) / statistics.median(seconds)
        print(
            f"{name:30}{statistics.median(seconds):7.1f} s{ratio:7.1f}x   ({min(seconds):.1f} to {max(seconds):.1f} s)"
        )


if __name__ == "__main__":
    main()
