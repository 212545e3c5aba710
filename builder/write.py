"""Decides whether the build goes on, lays out the shards, and writes and checks each."""

import itertools
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from shardwright.builder.job import Job
from shardwright.builder.rejects import gather_listing
from shardwright.builder.reuse.shards import OldShard, link_shard
from shardwright.builder.shuffle.gaps import whole_frames
from shardwright.builder.shuffle.layout import MOST_SHARDS, Window, divide
from shardwright.builder.shuffle.spill import Run, Spilled, read_windows
from shardwright.builder.shuffle.splits import Partition
from shardwright.builder.stats import EncodeStats
from shardwright.builder.warnings import require_spelled_alike
from shardwright.columns.plan import Plan
from shardwright.columns.texts import by_value
from shardwright.inspection.validation.gathering import Gatherer
from shardwright.inspection.validation.shard import Expectations, Scan, check_sample, scan_shard
from shardwright.records import storage, tfds
from shardwright.records.encoding.shard import Block, companion_names, shard_name, write_shard
from shardwright.records.errors import DataError, counted, some_of, suggest
from shardwright.records.manifest import Shard, store
from shardwright.records.reading.problems import ShardReport
from shardwright.records.schema import Schema
from shardwright.records.statistics import STATISTICS
from shardwright.settings.formats import IN_MEMORY
from shardwright.sources.images.evidence import require_sense

_SAMPLE, _LEAST_SAMPLE = 2048, 128  # records for the statistics: of a build, and of each shard


@dataclass(frozen=True)
class ShardPlan:
    number: int  # among the shards of all splits
    partition: Partition
    name: str
    windows: list[Window]
    size: int  # in bytes, roughly
    runs: list[Run] = field(default_factory=list)


@dataclass(frozen=True)
class Linking:
    old: OldShard
    name: str


@dataclass(frozen=True)
class Written:
    split: str
    shard: Shard

    @property
    def size(self) -> int:
        return self.shard.bytes


@dataclass(frozen=True)
class Scanned:
    written: Written
    scan: Scan
    statistics: bytes


@dataclass(frozen=True)
class Checked:
    split: str
    shard: Shard
    report: ShardReport
    statistics: bytes  # as stored
    is_reused: bool = False


def accept_tally(tally: EncodeStats, job: Job, plan: Plan) -> Schema:
    """The schema as it is stored, if the build can go on."""
    settings, rejected = job.settings, tally.rejects.total
    if not settings.trust_boxes:
        require_sense(tally.images.evidence)
    if rejected > settings.rejects_allowed(tally.read) or (rejected and not tally.kept):
        file = gather_listing(tally.rejects, job.request.output, f"rejects/{job.version}.jsonl").file
        verdict = f"max_rejects is {settings.max_rejects}" if tally.kept else "no record is left"
        raise DataError(
            f"{rejected:,} of {counted(tally.read, 'record')} {'was' if rejected == 1 else 'were'} rejected, and "
            f"{verdict}.",
            *tally.rejects.describe().splitlines(),
            f"The whole list: {job.request.output}/{file}",
        )
    if not tally.read and tally.filtered:
        unknown = [
            name
            for source in settings.each_source
            for name in (*source.where, *source.last)
            if name not in tally.columns
        ]
        hint = (
            f" The input has no column {unknown[0]!r}. {suggest(unknown[0], sorted(tally.columns))}" if unknown else ""
        )
        sample = "" if job.request.limit is None else "of the trial run's sample "
        raise DataError(f"No record is left: all {tally.filtered:,} {sample}were filtered out.{hint}")
    if not tally.read and settings.source.format == IN_MEMORY:
        raise DataError("The input has no record.")
    if not tally.read:
        paths = some_of(str(source.path or source.columns) for source in settings.sources)
        raise DataError(f"The input has no record. Check `source.path` ({paths}), and that the files are not empty.")
    require_spelled_alike(tally, settings, plan)
    published = job.previous.record_schema.features if job.previous else {}
    lacking = {name for name, feature in published.items() if tally.carried and feature.optional}
    features = {
        name: feature.model_copy(
            update={"optional": name in lacking or tally.present[name] < tally.kept - tally.carried}
        )
        if plan.bindings[name].optional_if_missing
        else feature
        for name, feature in plan.schema.features.items()
        if not plan.bindings[name].is_null_marks or tally.present[name] or name in published
    }
    if settings.tfds:
        tfds.check_split_names(partition.split for partition in tally.partitions)
        absent = (name for name in features if tally.present[name] < tally.kept - tally.carried)
        tfds.refuse({name: tfds.ABSENT for name in absent if not plan.bindings[name].is_row_lengths})
    return Schema(features=features)


def plan_shards(
    partitions: dict[Partition, Spilled], reused: list[OldShard], job: Job
) -> tuple[list[ShardPlan], list[Linking]]:
    """Names the shards of all splits. Those of one lane have consecutive numbers."""
    settings, planned = job.settings, list[ShardPlan]()
    reused_in = Counter(old.partition for old in reused)
    for partition, spilled in sorted(partitions.items(), key=lambda item: (item[0].split, item[0].value or "")):
        shards = divide(spilled.histogram, settings.num_shards and settings.num_shards - reused_in[partition])
        size, first = int(spilled.histogram.sizes.sum()) // len(shards), len(planned)
        planned += [ShardPlan(first + at, partition, "", windows, size) for at, windows in enumerate(shards)]

    def place(one: ShardPlan | OldShard) -> tuple[Any, ...]:
        is_new = isinstance(one, ShardPlan)
        in_order = one.windows[0].low if isinstance(one, ShardPlan) else one.place
        return (
            one.partition.split,
            by_value(one.partition.value or ""),
            0 if settings.shuffle else in_order,
            is_new,
            one.number,
        )

    linked, everything = [], list[ShardPlan | OldShard]([*planned, *reused])
    for split, group in itertools.groupby(sorted(everything, key=place), lambda one: one.partition.split):
        own: list[Any] = list(group)
        if len(own) > MOST_SHARDS:
            raise DataError(f"`shard_by` would give {split} {len(own):,} shards, and the most is {MOST_SHARDS:,}.")
        for position, one in enumerate(own):
            name = shard_name(settings.dataset_name, split, position, len(own), settings.compression)
            if isinstance(one, ShardPlan):
                planned[one.number] = replace(one, name=name)
            else:
                linked.append(Linking(one, name))
    return planned, linked


def write_planned_shard(planned: ShardPlan, job: Job, plan: Plan) -> Written:
    windows = read_windows(planned.runs, planned.windows)
    blocks = (Block(window, whole_frames(window)) for window in windows)
    shard = write_shard(job.folder, planned.name, blocks, list(plan.schema.features), job.settings.compression)
    # The count that the shard is held to is the plan's, not the writer's own.
    records = sum(window.take for window in planned.windows)
    return Written(
        planned.partition.split, shard.model_copy(update={"records": records, "value": planned.partition.value})
    )


def link_old_shard(linking: Linking, job: Job) -> Checked:
    """It was validated when it was written, and its checksums have just been checked."""
    shard = link_shard(linking.old, linking.name, job)
    assert shard.statistics is not None
    statistics = storage.read(f"{job.folder}/{shard.statistics.file}")
    return Checked(linking.old.split, shard, ShardReport(shard.file, shard.records), statistics, is_reused=True)


def scan_written_shard(written: Written, job: Job, plan: Plan, schema: Schema, shards: int) -> Scanned:
    """`shards` are being written in all."""
    shard, expected = written.shard, Expectations(job.folder, schema, job.settings.compression, plan.task, plan.labels)
    classes, sample = plan.class_features.keys() & schema.features.keys(), max(_LEAST_SAMPLE, _SAMPLE // shards)
    gatherer = Gatherer(schema, classes, shard.records, shard.bytes, sample, has_boxes=plan.task == "detection")
    scan = scan_shard(shard, expected, gatherer)
    statistics = STATISTICS.dump_json(gatherer.finish(), exclude_none=True)
    stored = store(job.folder, companion_names(shard.file)["statistics"], statistics)
    return Scanned(replace(written, shard=shard.model_copy(update={"statistics": stored})), scan, statistics)


def check_scanned_shard(scanned: Scanned) -> Checked:
    return Checked(scanned.written.split, scanned.written.shard, check_sample(scanned.scan), scanned.statistics)
