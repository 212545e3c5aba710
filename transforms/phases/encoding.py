"""Encodes the work, and decides whether the build goes on."""

import itertools
from collections.abc import Iterator

from shardwright.builder import encode, plan, write
from shardwright.builder.gates import pass_early_gates
from shardwright.builder.job import Job
from shardwright.builder.reuse import resume
from shardwright.builder.stats import EncodeStats
from shardwright.columns.packed import Packed
from shardwright.records.manifest import InputFile
from shardwright.sources import reader_for
from shardwright.sources.files.changing import changed_error
from shardwright.sources.reader import Chunk
from shardwright.transforms.phases.running import Output, known
from shardwright.transforms.progress import Context, Count, Progress, Task


def encode_chunk(chunk: Chunk, context: Context) -> Iterator[Output]:
    job = context.job.for_source(chunk.source)
    if job.request.is_dry_run:
        yield from dry_run_chunk(chunk, job)
        return
    settled = known(context.plan)

    def do() -> tuple[EncodeStats, Packed[InputFile]]:
        tally = encode.encode_chunk(chunk, job, settled)
        return tally, tally.files

    ids = settled.schema.model_dump_json(), settled.class_features, settled.bucket_bits
    tally, is_resumed = resume.once(job, chunk, (ids, job.settings.num_shards, job.published_source_hashes is None), do)
    yield Progress(tally=tally, resumed=tally.read * is_resumed)
    yield from (Count("records_read", tally.read), Count("records_rejected", tally.rejects.total))


def dry_run_chunk(chunk: Chunk, job: Job) -> Iterator[Output]:
    """Stands in for the read: it counts as a record if it would give any, and names its images."""
    part = Progress()
    if job.settings.has_images:
        images = reader_for(job.context).hash_images(chunk)[0]
        part.tally.files.extend(file for _, _, file in images if file)
        part.tally.read = len(images) - len(chunk.skipped)
    else:
        part.tally.read = sum(piece.rows != 0 for piece in chunk.ranges)
    yield part


def gather_inputs(progress: Progress) -> list[InputFile]:
    by_path: dict[str, InputFile] = {}
    for file in itertools.chain(progress.inputs, progress.choice.files, progress.tally.files):
        if by_path.setdefault(file.path, file).fingerprint != file.fingerprint:
            raise changed_error(file.path)
    return sorted(by_path.values(), key=lambda file: file.path)


def accept(progress: Progress) -> list[Task]:
    job, settled = known(progress.job), known(progress.plan)
    if job.request.limit is None:
        job.request.staging.sweep()  # all that was of use there has been taken over
    progress.inputs.extend(plan.fingerprint_own_files(job))  # again, so that a change since the start shows
    progress.tally.ledger.merge(progress.choice.ledger)
    progress.schema = write.accept_tally(progress.tally, job, settled)
    if not settled.is_serialized:
        pass_early_gates(job, settled, progress.schema, progress.newest_input)
    return []
