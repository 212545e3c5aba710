"""Encodes the work, and decides whether the build goes on."""

import contextlib
import itertools
from collections.abc import Iterator

from shardwright.records import staging
from shardwright.records.errors import ShardwrightError
from shardwright.records.manifest import InputFile
from shardwright.transforms.job import Job
from shardwright.transforms.packed import Packed
from shardwright.transforms.phases.running import Output, known
from shardwright.transforms.progress import Context, Count, Progress, Task
from shardwright.transforms.reuse import resume
from shardwright.transforms.sources import reader_for
from shardwright.transforms.sources.changing import changed_error
from shardwright.transforms.sources.reader import Work
from shardwright.transforms.steps import encode, plan, write
from shardwright.transforms.steps.gates import pass_early_gates
from shardwright.transforms.steps.tally import Tally


def encode_work(work: Work, context: Context) -> Iterator[Output]:
    job = context.job.for_source(work.source)
    if job.request.is_dry_run:
        yield from dry_run_work(work, job)
        return
    settled = known(context.plan)

    def do() -> tuple[Tally, Packed[InputFile]]:
        tally = encode.encode_work(work, job, settled)
        return tally, tally.files

    ids = settled.schema.model_dump_json(), settled.class_features, settled.bucket_bits
    tally, is_resumed = resume.once(job, work, (ids, job.settings.num_shards, job.published_stamps is None), do)
    yield Progress(tally=tally, resumed=tally.read * is_resumed)
    yield from (Count("records_read", tally.read), Count("records_rejected", tally.rejects.total))


def dry_run_work(work: Work, job: Job) -> Iterator[Output]:
    """Stands in for the read: it counts as a record if it would give any, and names its images."""
    part = Progress()
    if job.settings.has_images:
        images = reader_for(job).stamp_images(work)[0]
        part.tally.files.extend(file for _, _, file in images if file)
        part.tally.read = len(images) - len(work.skipped)
    else:
        part.tally.read = sum(piece.rows != 0 for piece in work.ranges)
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
        with contextlib.suppress(ShardwrightError, OSError):  # what is left is no reason not to build
            staging.sweep(job.request.output)  # all that was of use there has been taken over
    progress.inputs.extend(plan.fingerprint_own_files(job))  # again, so that a change since the start shows
    progress.tally.ledger.merge(progress.choice.ledger)
    progress.schema = write.accept_tally(progress.tally, job, settled)
    if not settled.is_serialized:
        pass_early_gates(job, settled, progress.schema, progress.newest_input)
    return []
