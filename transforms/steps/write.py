"""Decides whether the build goes on, lays out the shards, and writes and checks each."""

from collections.abc import Iterator
from dataclasses import dataclass

from shardwright.records.encoding.shard import Block, shard_name, write_shard
from shardwright.records.errors import DataError, counted, suggest
from shardwright.records.manifest import Shard
from shardwright.records.schema import Schema
from shardwright.records.validation.problems import ShardReport
from shardwright.records.validation.shard import Expectations, Scan, check_sample, scan_shard
from shardwright.transforms.job import Job
from shardwright.transforms.plan import Plan
from shardwright.transforms.shuffle.gaps import whole_frames
from shardwright.transforms.shuffle.layout import Window, divide
from shardwright.transforms.shuffle.spill import read_windows
from shardwright.transforms.steps.rejects import gather_listing
from shardwright.transforms.steps.tally import Tally


@dataclass(frozen=True)
class Encoded:
    """All records are in the shuffle, and few enough were rejected."""

    schema: Schema
    tally: Tally


@dataclass(frozen=True)
class ShardPlan:
    number: int  # among the shards of all splits
    split: str
    name: str
    windows: list[Window]
    size: int  # in bytes, roughly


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


@dataclass(frozen=True)
class Checked:
    split: str
    shard: Shard
    report: ShardReport


def accept_tally(tally: Tally, job: Job, plan: Plan) -> Encoded:
    settings, rejected = job.settings, tally.rejects.total
    if not settings.trust_boxes:
        tally.images.evidence.require_sense()
    if rejected > settings.rejects_allowed(tally.read) or (rejected and not tally.kept):
        file = gather_listing(job, "rejects", tally.rejects, job.request.output, f"rejects/{job.version}.jsonl").file
        verdict = f"max_rejects is {settings.max_rejects}" if tally.kept else "no record is left"
        raise DataError(
            f"{rejected:,} of {counted(tally.read, 'record')} {'was' if rejected == 1 else 'were'} rejected, and "
            f"{verdict}.\n{tally.rejects.describe()}\nThe whole list: {job.request.output}/{file}"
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
    if not tally.read:
        raise DataError("The input has no record. Check `source.path`, and that the files are not empty.")
    published = job.previous.record_schema.features if job.previous else {}
    features = {
        name: feature.model_copy(update={"optional": tally.present[name] < tally.kept})
        if plan.bindings[name].optional_if_missing
        else feature
        for name, feature in plan.schema.features.items()
        if not plan.bindings[name].is_null_marks or tally.present[name] or name in published
    }
    return Encoded(Schema(features=features), tally)


def plan_shards(encoded: Encoded, job: Job) -> Iterator[ShardPlan]:
    settings, number = job.settings, 0
    for split, spilled in sorted(encoded.tally.splits.items()):
        shards = divide(spilled.histogram, settings.num_shards)
        for position, windows in enumerate(shards):
            name = shard_name(settings.dataset_name, split, position, len(shards), settings.compression)
            yield ShardPlan(number + position, split, name, windows, int(spilled.histogram.sizes.sum()) // len(shards))
        number += len(shards)


def write_planned_shard(planned: ShardPlan, job: Job, plan: Plan, encoded: Encoded) -> Written:
    windows = read_windows(job, encoded.tally.splits[planned.split].runs, planned.windows)
    blocks = (Block(window, whole_frames(window)) for window in windows)
    shard = write_shard(job.folder, planned.name, blocks, list(plan.schema.features), job.settings.compression)
    # The count that the shard is held to is the plan's, not the writer's own.
    return Written(planned.split, shard.model_copy(update={"records": sum(window.take for window in planned.windows)}))


def scan_written_shard(written: Written, job: Job, plan: Plan, encoded: Encoded) -> Scanned:
    expected = Expectations(job.folder, encoded.schema, job.settings.compression, plan.task, plan.labels)
    return Scanned(written, scan_shard(written.shard, expected))


def check_scanned_shard(scanned: Scanned) -> Checked:
    return Checked(scanned.written.split, scanned.written.shard, check_sample(scanned.scan))
