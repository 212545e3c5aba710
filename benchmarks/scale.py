"""Runs each step that has one worker on what a build of 10 TB and a billion records would hand it. For docs/runners.md.

No record is made. Run it with no argument; each step is measured in a process of its own.
"""

import dataclasses
import pickle
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from shardwright.builder import publish, write
from shardwright.builder.job import Job
from shardwright.builder.shuffle import layout
from shardwright.builder.shuffle.spill import Run, Spilled
from shardwright.builder.shuffle.splits import Partition
from shardwright.columns.packed import Packed
from shardwright.columns.plan import Binding, Plan
from shardwright.records.encoding.shard import companion_names
from shardwright.records.manifest import InputFile, Shard, StoredFile, write_manifest
from shardwright.records.reading.problems import ShardReport
from shardwright.records.schema import Schema, make_feature
from shardwright.records.statistics import STATISTICS, Distribution, FeatureStatistics
from shardwright.settings.checking import check_config
from shardwright.settings.request import Request, RunnerEnv
from shardwright.sources.files.listing import Input
from shardwright.sources.reader import RANGE_BYTES, Chunk, Range
from shardwright.transforms.phases import planning, running, sharding
from shardwright.transforms.progress import Progress

BYTES, RECORDS, INPUTS = 10**13, 10**9, 10_000
CHUNKS, SHARDS = BYTES // RANGE_BYTES, BYTES // layout.SHARD_BYTES
CHECKSUM = "xxh3-128:" + "0" * 32


def input_name(number: int) -> str:
    return f"gs://bucket/events/dt=2025-01-01/part-{number:05d}.parquet"


def with_chunks(progress: Progress) -> None:
    for number in range(CHUNKS):
        name = input_name(number * INPUTS // CHUNKS)
        file = Input(name, name, name[19:], BYTES // INPUTS)
        progress.chunks.append(Chunk.of(number, 0, [Range(file, row, 800, RANGE_BYTES // 4, None) for row in range(4)]))


def with_runs(progress: Progress) -> None:
    bits, job = layout.bucket_bits(BYTES), running.known(progress.job)
    records = np.random.default_rng(0).poisson(RECORDS / 2**bits, 2**bits)
    sizes, spilled = records * (BYTES // RECORDS), Spilled()
    runs = [Run((number, 0), 0, 2**64 - 1, job.new_scratch("runs"), 0, RANGE_BYTES) for number in range(CHUNKS)]
    spilled.add(runs, layout.Histogram(np.arange(2**bits, dtype=np.uint64) << (64 - bits), records, sizes, sizes))
    progress.tally.partitions, progress.tally.read = {Partition("train"): spilled}, int(records.sum())


def with_shards(progress: Progress) -> None:
    values = Distribution.of(np.random.default_rng(0).random(100), 100)
    statistics = STATISTICS.dump_json({name: FeatureStatistics(present=1, values=values) for name in "xyz"})
    for number in range(SHARDS):
        name, count = f"events-train.tfrecord-{number:05d}-of-{SHARDS}", RECORDS // SHARDS
        beside: dict[str, Any] = {
            kind: StoredFile(file=file, bytes=200_000, checksum=CHECKSUM)
            for kind, file in companion_names(name).items()
        }
        shard = Shard(file=name, bytes=layout.SHARD_BYTES, checksum=CHECKSUM, records=count, **beside)
        progress.shards.append(write.Checked("train", shard, ShardReport(name, count), bytes(bytearray(statistics))))
    progress.tally.records = {"train": RECORDS}


def make_manifest(progress: Progress) -> None:
    job, plan = running.known(progress.job), running.known(progress.plan)
    manifest = publish.make_manifest(progress.tally, job, plan, plan.schema, progress.shards)
    write_manifest(job.folder, manifest)
    size = len(manifest.model_dump_json(indent=1))
    print(f"  manifest: {size / 1e6:.0f} MB, {size // SHARDS} bytes a shard")


STEPS: dict[str, tuple[Callable[[Progress], None], Callable[[Progress], object]]] = {
    "Settle": (with_chunks, planning.settle_plan),
    "LayOut": (with_runs, sharding.lay_out_shards),
    "Publish": (with_shards, make_manifest),
}


def measure(name: str, folder: str) -> None:
    config = {"source": {"format": "parquet", "path": "-"}, "features": {"x": "bytes"}, "output": folder}
    job = Job(Request(check_config(config), folder, env=RunnerEnv(is_local=False)), "version", None, None)
    plan = Plan(Schema(features={"x": make_feature("x", "bytes")}), {"x": Binding("x")})
    inputs = Packed(InputFile(path=input_name(n), bytes=BYTES // INPUTS, fingerprint=CHECKSUM) for n in range(INPUTS))
    fill, step = STEPS[name]
    fill(progress := dataclasses.replace(Progress(job.request, job, plan), inputs=inputs))
    element = pickle.dumps(progress)
    del progress
    start = time.perf_counter()
    step(Progress().merge(pickle.loads(element)))
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{name}: its input is {len(element) / 1e6:.0f} MB, and it takes {seconds:.0f} s and {peak:.2f} GB")


if __name__ == "__main__":
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as output:
            measure(sys.argv[1], output)
    else:
        print(f"{INPUTS:,} inputs, {CHUNKS:,} pieces of work, {SHARDS:,} shards", flush=True)
        for name in STEPS:
            subprocess.run([sys.executable, __file__, name], check=True)
