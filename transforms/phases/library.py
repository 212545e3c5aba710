"""The steps that only the transforms for a user's own pipeline have."""

import posixpath
import re
import secrets
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from shardwright.builder.encode import with_renames
from shardwright.builder.read import stream
from shardwright.builder.rejects import describe_rejects
from shardwright.builder.shuffle import repeats
from shardwright.builder.shuffle.gaps import whole_frames
from shardwright.builder.shuffle.spill import read_windows
from shardwright.builder.shuffle.splits import assign_splits
from shardwright.builder.stats import EncodeStats
from shardwright.builder.write import ShardPlan
from shardwright.columns.batch import Batch
from shardwright.columns.batcher import values_of
from shardwright.columns.conform import conform
from shardwright.columns.spool import write_spool
from shardwright.records import storage
from shardwright.records.encoding.shard import Block, write_frames
from shardwright.records.errors import ConfigError, suggest
from shardwright.sources.files.listing import Input
from shardwright.sources.images.evidence import require_sense
from shardwright.sources.reader import Chunk, Range
from shardwright.transforms.phases import planning
from shardwright.transforms.phases.running import Output, hand_out_chunks, known
from shardwright.transforms.progress import Context, Count, Progress, Task, load_context

_CHUNK_NUMBER_BITS = 51  # drawn at random, since bundles cannot be counted


class Record(NamedTuple):
    values: Any


class Reject(NamedTuple):
    entry: dict[str, Any]


def await_records(progress: Progress) -> list[Task]:
    return [Task("given", None, Context(known(progress.job)).store())]


def stage_batches(batches: list[Batch], context: str) -> list[Task]:
    """Keeps a bundle's batches as one work."""
    path, number = load_context(context).job.new_scratch("given"), secrets.randbits(_CHUNK_NUMBER_BITS)
    write_spool(path, batches)
    rows, size = np.concatenate([batch.rows for batch in batches]), sum(batch.bytes for batch in batches)
    piece = Range(Input(path, "a PCollection", "", size), 0, len(rows), size, batches[0].split)
    parts = [Task(f"rows {part}", own, context) for part, own in repeats.divide(number, rows)]
    return [Task(str(number), Chunk.of(number, 0, [piece]), context), *parts]


def find_repeats(items: list[Any], context: Context) -> Iterator[Output]:
    if isinstance(items[0], Chunk):
        yield Task(str(items[0].number), items[0])
    else:
        yield from (Task(str(chunk), own) for chunk, own in repeats.find(items))


def survey_given(items: list[Chunk | repeats.Repeats], context: Context) -> Iterator[Output]:
    (chunk,) = (item for item in items if isinstance(item, Chunk))
    piece = chunk.ranges[0]._replace(detail=[item for item in items if item is not chunk])
    return planning.survey_chunk(Chunk.of(chunk.number, 0, [piece]), context)


def order_by_name(progress: Progress) -> list[Task]:
    """Inferred features are otherwise in the order of the input, which a PCollection has not."""
    progress.survey.first_seen = {name: (0, rank) for rank, name in enumerate(sorted(progress.survey.columns))}
    return []


def weigh_boxes(chunk: Chunk, context: Context) -> Iterator[Output]:
    part = Progress(chunks=[chunk])
    for batch in stream.batches_to_encode(chunk, context.job.for_source(chunk.source).context):
        if batch.images:
            part.tally.images.evidence.merge(batch.images.evidence)
    yield part


def judge_boxes(progress: Progress) -> list[Task]:
    require_sense(progress.tally.images.evidence)
    return hand_out_chunks(progress)


def read_records(split: str | None, chunk: Chunk, context: Context) -> Iterator[Output | Record | Reject]:
    job, tally = context.job.for_source(chunk.source), EncodeStats()
    plan = with_renames(known(context.plan), job.settings.source.rename_classes)
    for batch in stream.batches_to_encode(chunk, job.context):
        conformed, assignment = conform(batch, plan), assign_splits(batch, job.context)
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
