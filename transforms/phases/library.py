"""The steps that only the transforms for a user's own pipeline have."""

import posixpath
import re
import secrets
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from shardwright.records import storage
from shardwright.records.encoding.shard import Block, write_frames
from shardwright.records.errors import ConfigError, suggest
from shardwright.transforms.columns.batch import Batch
from shardwright.transforms.columns.conform import conform
from shardwright.transforms.flow import stream
from shardwright.transforms.flow.batcher import values_of
from shardwright.transforms.flow.spool import write_spool
from shardwright.transforms.phases import planning
from shardwright.transforms.phases.running import Output, hand_out_works, known
from shardwright.transforms.progress import Context, Count, Progress, Task, load_context
from shardwright.transforms.shuffle import repeats
from shardwright.transforms.shuffle.gaps import whole_frames
from shardwright.transforms.shuffle.spill import read_windows
from shardwright.transforms.shuffle.splits import assign_splits
from shardwright.transforms.sources.listing import Input
from shardwright.transforms.sources.reader import Range, Work
from shardwright.transforms.steps.encode import with_renames
from shardwright.transforms.steps.rejects import describe_rejects
from shardwright.transforms.steps.tally import Tally
from shardwright.transforms.steps.write import ShardPlan

_WORK_NUMBER_BITS = 51  # drawn at random, since bundles cannot be counted


class Record(NamedTuple):
    values: Any


class Reject(NamedTuple):
    entry: dict[str, Any]


def await_records(progress: Progress) -> list[Task]:
    return [Task("given", None, Context(known(progress.job)).store())]


def stage_batches(batches: list[Batch], context: str) -> list[Task]:
    """Keeps a bundle's batches as one work."""
    path, number = load_context(context).job.new_scratch("given"), secrets.randbits(_WORK_NUMBER_BITS)
    write_spool(path, batches)
    rows, size = np.concatenate([batch.rows for batch in batches]), sum(batch.bytes for batch in batches)
    piece = Range(Input(path, "a PCollection", "", size), 0, len(rows), size, batches[0].split)
    parts = [Task(f"rows {part}", own, context) for part, own in repeats.divide(number, rows)]
    return [Task(str(number), Work.of(number, 0, [piece]), context), *parts]


def find_repeats(items: list[Any], context: Context) -> Iterator[Output]:
    if isinstance(items[0], Work):
        yield Task(str(items[0].number), items[0])
    else:
        yield from (Task(str(work), own) for work, own in repeats.find(items))


def survey_given(items: list[Work | repeats.Repeats], context: Context) -> Iterator[Output]:
    (work,) = (item for item in items if isinstance(item, Work))
    piece = work.ranges[0]._replace(detail=[item for item in items if item is not work])
    return planning.survey_work(Work.of(work.number, 0, [piece]), context)


def order_by_name(progress: Progress) -> list[Task]:
    """Inferred features are otherwise in the order of the input, which a PCollection has not."""
    progress.survey.first_seen = {name: (0, rank) for rank, name in enumerate(sorted(progress.survey.columns))}
    return []


def weigh_boxes(work: Work, context: Context) -> Iterator[Output]:
    part = Progress(works=[work])
    for batch in stream.batches_to_encode(work, context.job.for_source(work.source)):
        if batch.images:
            part.tally.images.evidence.merge(batch.images.findings.evidence)
    yield part


def judge_boxes(progress: Progress) -> list[Task]:
    progress.tally.images.evidence.require_sense()
    return hand_out_works(progress)


def read_records(split: str | None, work: Work, context: Context) -> Iterator[Output | Record | Reject]:
    job, tally = context.job.for_source(work.source), Tally()
    plan = with_renames(known(context.plan), job.settings.source.rename_classes)
    for batch in stream.batches_to_encode(work, job):
        conformed, assignment = conform(batch, plan), assign_splits(batch, job)
        is_wanted = np.array([split in (None, name) for name in assignment.names])[assignment.splits]
        is_wanted[[fault.position for fault in assignment.faults]] = True
        faults = [fault for fault in conformed.faults + assignment.faults if is_wanted[fault.position]]
        rejects = [Reject(entry) for _, entry in describe_rejects(batch, faults)]
        yield from rejects
        yield from (Count("records_read", int(is_wanted.sum())), Count("records_rejected", len(rejects)))
        is_wanted[[fault.position for fault in faults]] = False
        records: list[dict[str, Any]] = [{} for _ in range(int(is_wanted.sum()))]
        for name in plan.schema.features:
            column = conformed.columns[name].select(is_wanted)
            for row, value in zip(column.rows.tolist(), values_of(column), strict=True):
                records[row][name] = value
        yield from map(Record, records)
        tally.records |= dict.fromkeys(assignment.names if len(batch) else (), 0)
    yield Progress(tally=tally)


def judge_reading(split: str | None, progress: Progress) -> list[Task]:
    if split is not None and split not in progress.tally.records:
        raise ConfigError(f"The source has no split {split!r}. {suggest(split, sorted(progress.tally.records))}")
    return []


def settle_serialized(progress: Progress) -> list[Task]:
    return planning.settle_plan(progress, is_serialized=True)


def write_plain_shard(planned: ShardPlan, context: Context) -> Iterator[Output]:
    path = posixpath.join(context.job.request.output, planned.name)
    blocks = (Block(window, whole_frames(window)) for window in read_windows(planned.runs, planned.windows))
    details, size, _ = write_frames(path, blocks, context.job.settings.compression)
    yield from (Progress(paths=[path]), Count("records_written", len(details)), Count("bytes_written", size))


def delete_stale_shards(progress: Progress) -> list[Task]:
    """Those of an earlier run with another count, which a reader's glob would match too."""
    job, written = known(progress.job), set(progress.paths)
    splits = "|".join(map(re.escape, progress.tally.records))
    ours = re.compile(rf"{re.escape(job.settings.dataset_name)}-({splits})\.tfrecord-\d{{5}}-of-\d{{5}}(\.gz|\.zlib)?")
    for name in filter(ours.fullmatch, storage.list_names(job.request.output)):
        if (path := posixpath.join(job.request.output, name)) not in written:
            storage.delete(path)
    progress.paths.sort()
    return []
