"""The batches of one work, at each stage between its source and the encoder."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from shardwright.records.errors import DataError
from shardwright.transforms.columns.batch import Batch, combine_small
from shardwright.transforms.flow.choosing import add_path_fields, choose_records
from shardwright.transforms.flow.linked_files import Links
from shardwright.transforms.flow.preprocess import preprocess_batch
from shardwright.transforms.flow.spool import read_spool
from shardwright.transforms.inference.features import needs_survey
from shardwright.transforms.job import Job
from shardwright.transforms.sources import reader_for
from shardwright.transforms.sources.changing import require_unchanged
from shardwright.transforms.sources.reader import Work


def read_batches(work: Work, job: Job) -> Iterator[Batch]:
    """All that the source has, with the columns that paths give."""
    reader, read = reader_for(job), 0
    for number, batch in enumerate(reader.read_work(work)):
        read += len(batch)
        batch.left_out = reader.account.take() if number else reader.account.take().merge(work.left_out)
        add_path_fields(batch, reader.selection)
        yield batch
    if not reader.has_images:  # whose annotations were read when they were cut
        require_unchanged(piece.input for piece in work.ranges)
    counts = [piece.rows for piece in work.ranges]
    if None not in counts and read != (expected := sum(filter(None, counts)) - len(work.skipped)):
        raise DataError(
            f"{work.ranges[0].input.name}, from row {work.ranges[0].first_row}: {expected:,} records were expected, "
            f"but {read:,} were read. Did the file change during the build?"
        )


def chosen_batches(work: Work, job: Job) -> Iterator[Batch]:
    if work.is_divided:
        return (batch for piece in work.ranges for batch in read_spool(piece.detail))
    return (choose_records(batch, job) for batch in read_batches(work, job))


def final_batches(work: Work, job: Job) -> Iterator[Batch]:
    if job.request.limit is None:
        return _finished(chosen_batches(work, job), job)
    if reader_for(job).has_images:  # they were sampled when they were cut
        return _at_most(_finished(chosen_batches(work, job), job), job.trial_share)
    return _trial_batches(work, job, job.trial_share)


def _finished(batches: Iterator[Batch], job: Job) -> Iterator[Batch]:
    if job.settings.has_linked_files:
        batches = (_with_files(chunk, job) for batch in batches for chunk in Links(batch, job).in_chunks(len(batch)))
    if job.settings.source.preprocess:
        batches = (made for batch in batches for made in preprocess_batch(batch, job))
    return batches


def is_spooled(work: Work, job: Job) -> bool:
    """Whether the survey keeps the final batches for the encoder. The user's code must run once, not twice."""
    if job.settings.source.runs_user_code or job.request.limit is not None:
        return True
    return needs_survey(job.settings) and not job.settings.has_linked_files and reader_for(job).is_worth_keeping(work)


def batches_to_encode(work: Work, job: Job) -> Iterator[Batch]:
    yield from read_spool(work.spool) if work.spool else final_batches(work, job)
    if (work.spool or work.is_divided) and not job.settings.has_images:  # they were read some steps ago
        require_unchanged(work.inputs if work.is_divided else (piece.input for piece in work.ranges))


def _with_files(batch: Batch, job: Job) -> Batch:
    Links(batch, job).load()
    return batch


def _trial_batches(work: Work, job: Job, wanted: int) -> Iterator[Batch]:
    """The first records of each input. The smallest go first, so that the larger ones make up for them."""
    inputs = [list(own) for _, own in itertools.groupby(work.ranges, lambda piece: (piece.input.path, piece.split))]
    inputs.sort(key=lambda ranges: sum(piece.size for piece in ranges))

    def taken() -> Iterator[Batch]:
        left = wanted
        for number, ranges in enumerate(inputs):
            share = -(-left // (len(inputs) - number))
            # In small parts, so that no more files are loaded, and no more of the user's code runs, than is needed.
            parts = (
                batch.part(start, start + share)
                for batch in chosen_batches(replace(work, ranges=ranges), job)
                for start in range(0, len(batch) or 1, share)
            )
            for batch in _at_most(_finished(parts, job), share):
                left -= len(batch)
                yield batch

    return combine_small(taken())


def _at_most(batches: Iterable[Batch], records: int) -> Iterator[Batch]:
    for batch in batches if records > 0 else ():
        yield batch.part(0, records) if len(batch) > records else batch
        records -= len(batch)
        if records <= 0:
            return
