"""Reads each new shard back to check it, and stores its statistics and fingerprints."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from shardwright.builder.accept import Accepted
from shardwright.builder.attempts import Count, perform_heavy
from shardwright.builder.run import PlannedRun, Run
from shardwright.builder.shuffle.layout import shards_a_task
from shardwright.builder.write import WrittenShard
from shardwright.inspection import meter
from shardwright.inspection.validation.gathering import Gatherer
from shardwright.inspection.validation.shard import Expectations, Scan, check_sample, scan_shard
from shardwright.records import storage
from shardwright.records.encoding.shard import companion_names
from shardwright.records.fingerprints import store_fingerprints
from shardwright.records.manifest import Shard, store
from shardwright.records.reading.problems import ShardReport
from shardwright.records.schema import Schema
from shardwright.records.statistics import STATISTICS

VALIDATING = "Validating"
_SAMPLE, _LEAST_SAMPLE = 2048, 128  # records for the statistics: of a build, and of each shard


@dataclass(frozen=True)
class CheckedShard:
    split: str
    shard: Shard
    report: ShardReport
    statistics: bytes  # as stored
    is_reused: bool = False


def group_shard(written: WrittenShard, run: Run) -> Iterator[tuple[int, WrittenShard]]:
    """Where there are many small shards, one task validates several: a call of TensorFlow costs 4 ms for any sample."""
    meter.expect(VALIDATING, written.size)
    spec = written.spec
    yield spec.number - spec.number % shards_a_task(spec.among, spec.size or written.shard.bytes), written


def validate_shards(
    group: Iterable[WrittenShard], run: PlannedRun, accepted: Accepted
) -> Iterator[CheckedShard | Count]:
    meter.advance(VALIDATING)
    new, size = list[WrittenShard](), 0
    for written in group:
        shard, split = written.shard, written.spec.partition.split
        if written.spec.old and shard.statistics:
            statistics = storage.read(f"{run.folder}/{shard.statistics.file}")
            yield CheckedShard(split, shard, ShardReport(shard.file, shard.records), statistics, is_reused=True)
        else:
            new.append(written)
            size += shard.bytes
    found = perform_heavy(run, size, _scan, new, accepted.schema, run)
    reports = _check_samples([scan for *_, scan in found])  # here, so that all workers share one process for TensorFlow
    for written, (shard, statistics, _), report in zip(new, found, reports, strict=True):
        meter.advance(VALIDATING, written.size, report.records)
        yield CheckedShard(written.spec.partition.split, shard, report, statistics)
    yield Count("records_validated", sum(report.records for report in reports))


def _scan(group: list[WrittenShard], schema: Schema, run: PlannedRun) -> Iterator[tuple[Shard, bytes, Scan]]:
    pa.default_memory_pool().release_unused()  # what the writers have freed, which later steps would come on top of
    plan, folder, classes = run.plan, run.folder, run.plan.class_features.keys() & schema.features.keys()
    expected = Expectations(folder, schema, run.settings.compression, plan.task, plan.class_features)
    for written in group:
        shard, sample = written.shard, max(_LEAST_SAMPLE, _SAMPLE // written.spec.among)
        scan = scan_shard(shard, expected, gatherer := Gatherer(schema, classes, shard.records, shard.bytes, sample))
        statistics, names = STATISTICS.dump_json(gatherer.finish(), exclude_none=True), companion_names(shard.file)
        fingerprints = np.concatenate(gatherer.fingerprints)
        stored = {
            "statistics": store(folder, names["statistics"], statistics),
            "fingerprints": store_fingerprints(folder, names["fingerprints"], shard, fingerprints),
        }
        yield shard.model_copy(update=stored), statistics, scan


def _check_samples(scans: list[Scan]) -> list[ShardReport]:
    """All as one. Only if that finds a problem is each checked alone."""
    if len(scans) > 1:
        whole = Scan(ShardReport(""), scans[0].expected)
        for scan in scans:
            for number, offset, message in scan.sample:
                whole.digests[len(whole.sample)] = scan.digests[number]
                whole.sample.append((len(whole.sample), offset, message))
        if not check_sample(whole).problems:
            scans = [replace(scan, sample=[]) for scan in scans]
    return list(map(check_sample, scans))
