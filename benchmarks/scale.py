"""Runs the tasks that see all chunks or all shards on what 100 million images would hand them. For docs/runners.md.

No record is made. Run it with no argument; each task is measured in a process of its own.

The case is 100 million JPEGs of 100 kB in 100 COCO files: 10 TB, in 298,000 chunks of 32 MiB and 74,500 shards.

Requests, from those that a test counts before MinIO (about 120, plus 15 a chunk, plus 26 a shard), in millions: 100 to
read the images, 4.5 for the runs, 3.2 for the shards, 14 for the check for leaks, and in a rebuild about 40 for the
joins. The last two grow with shards times records, and would be the first to give at ten times this size.

Steps on one worker. The first two are worked out from a build of two million images, and this script runs the others:

    Parsing one COCO file   110 µs an image: 2 minutes and under 1.4 GB, or 3 hours and 8.5 GB if all were in one file
    Numbering the images    9 to 12 minutes, 1.1 GB
    PlanShards              51 s, 0.8 GB
    Publish                 67 s, 2.9 GB, for a manifest of about 900 bytes a shard

One worker also lists the inputs, at one to two kilobytes each, fingerprints each input, and cuts each text file.
"""

import pickle
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from shardwright.builder.accept import Accepted
from shardwright.builder.lineage import Lineage
from shardwright.builder.publish import make_manifest
from shardwright.builder.run import PlannedRun
from shardwright.builder.shard_plan import plan_shards
from shardwright.builder.shuffle import layout
from shardwright.builder.shuffle.spill import EncodedBlock, SortedRun
from shardwright.builder.splits.given import Partition
from shardwright.builder.stats import EncodeStats
from shardwright.builder.validate import CheckedShard
from shardwright.columns.plan import Binding, Plan
from shardwright.columns.scratch_tables import write_table
from shardwright.records.encoding.shard import companion_names
from shardwright.records.manifest import Shard, StoredFile
from shardwright.records.reading.problems import ShardReport
from shardwright.records.schema import Schema, make_feature
from shardwright.records.statistics import STATISTICS, Distribution, FeatureStatistics
from shardwright.settings.checking import check_config
from shardwright.settings.request import Request, RunnerEnv
from shardwright.sources.reader import RANGE_BYTES

IMAGES, IMAGE_BYTES, FEATURES = 10**8, 10**5, 20
CHUNKS, SHARDS = IMAGES * IMAGE_BYTES // RANGE_BYTES, IMAGES * IMAGE_BYTES // layout.SHARD_BYTES
CHECKSUM = "xxh3-128:" + "0" * 32


def blocks(run: PlannedRun) -> Iterator[EncodedBlock]:
    """Chunks share their histograms' files, of which there are enough to cover all keys."""
    rng, sizes, histograms = np.random.default_rng(0), np.full(IMAGES // CHUNKS, IMAGE_BYTES), []
    for _ in range(20_000):
        keys = np.sort(rng.integers(0, 2**64, len(sizes), np.uint64))
        histogram = layout.Histogram.of(keys, sizes, sizes, layout.bucket_bits(IMAGES * IMAGE_BYTES))
        histograms.append(write_table(run.new_scratch("runs"), pa.table(vars(histogram))))
    for number in range(CHUNKS):
        own = SortedRun((number, 0), 0, 2**64 - 1, run.new_scratch("runs"), 0, RANGE_BYTES)
        yield EncodedBlock(Partition("train"), own, histograms[number % len(histograms)], len(sizes))


def shards(run: PlannedRun) -> Iterator[CheckedShard]:
    values = Distribution.of(np.random.default_rng(0).random(100), 100)
    statistics = STATISTICS.dump_json({f"x{n}": FeatureStatistics(present=1, values=values) for n in range(FEATURES)})
    for number in range(SHARDS):
        name, count = f"photos-train.tfrecord-{number:05d}-of-{SHARDS}", IMAGES // SHARDS
        beside: dict[str, Any] = {
            kind: StoredFile(file=file, bytes=200_000, checksum=CHECKSUM)
            for kind, file in companion_names(name).items()
        }
        shard = Shard(file=name, bytes=layout.SHARD_BYTES, checksum=CHECKSUM, records=count, **beside)
        yield CheckedShard("train", shard, ShardReport(name, count), statistics)


def plan(items: list[Any], run: PlannedRun, accepted: Accepted) -> str:
    *_, routes = plan_shards(items, run, accepted)
    return f"the shard plan has {len(pickle.dumps(routes)) / 1e6:.0f} MB"


def publish(items: list[Any], run: PlannedRun, accepted: Accepted) -> str:
    size = len(make_manifest(items, run, accepted).model_dump_json(indent=1))
    return f"the manifest has {size / 1e6:.0f} MB, {size // SHARDS} bytes a shard"


TASKS: dict[str, tuple[Callable[..., Iterator[Any]], Callable[..., str]]] = {
    "PlanShards": (blocks, plan),
    "Publish": (shards, publish),
}


def measure(name: str, folder: str) -> None:
    config = {"source": {"format": "parquet", "path": "-"}, "features": {"x": "bytes"}, "output": folder}
    request = Request(check_config(config), folder, env=RunnerEnv(is_local=False))
    schema, (make, task) = Schema(features={"x": make_feature("x", "bytes")}), TASKS[name]
    run = PlannedRun(request, "version", plan=Plan(schema, {"x": Binding("x")}))
    coded = list(map(pickle.dumps, make(run)))
    size, start = sum(map(len, coded)), time.perf_counter()
    found = task(
        [pickle.loads(coded.pop()) for _ in range(len(coded))], run, Accepted(schema, EncodeStats(), Lineage(), [])
    )
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{name} gets {size / 1e6:.0f} MB, and takes {seconds:.0f} s and {peak:.2f} GB; {found}")


if __name__ == "__main__":
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as output:
            measure(sys.argv[1], output)
    else:
        print(f"{IMAGES:,} images, {CHUNKS:,} chunks, {SHARDS:,} shards", flush=True)
        for name in TASKS:
            subprocess.run([sys.executable, __file__, name], check=True)
