"""Leaves out of a work what the published version has already."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from shardwright.records import storage
from shardwright.records.dtypes import Array
from shardwright.records.manifest import InputFile
from shardwright.transforms.columns.batch import Batch
from shardwright.transforms.flow.linked_files import Links
from shardwright.transforms.job import Job
from shardwright.transforms.packed import Packed
from shardwright.transforms.reuse.ledger import Ledger
from shardwright.transforms.reuse.stamps import stamp_input, stamp_of
from shardwright.transforms.sources import reader_for
from shardwright.transforms.sources.listing import shown_name
from shardwright.transforms.sources.reader import Work, size_of_work

_FILES_AHEAD = 128


@dataclass
class Choice:
    """What the choosing has found, besides the work that is left."""

    kept: Packed[tuple[int, int]] = field(default_factory=Packed)  # a stamp, and its input's number
    ledger: Ledger = field(default_factory=Ledger)  # the stamps that are read
    files: Packed[InputFile] = field(default_factory=Packed)  # that were fingerprinted for it

    def merge(self, other: "Choice") -> None:
        self.kept.extend(other.kept)
        self.ledger.merge(other.ledger)
        self.files.extend(other.files)


def choose_work(work: Work, job: Job, choice: Choice) -> Work | None:
    """`job` is as the work's source sees it."""
    if not job.recipes:
        return work
    if job.settings.has_images:
        return _choose_images(work, job, choice)
    ranges = [piece._replace(input=piece.input._replace(stamp=stamp_input(piece.input, job))) for piece in work.ranges]
    numbers = {piece.input.stamp: piece.input.number for piece in ranges}
    # A table is read anew if it names files, and its rows are then chosen one by one.
    kept = set() if job.settings.has_linked_files else job.already_published(numbers)
    choice.kept.extend((stamp, numbers[stamp]) for stamp in kept)
    choice.ledger.add_stamps(stamp for stamp in numbers if stamp not in kept)
    left = [piece for piece in ranges if piece.input.stamp not in kept]
    return replace(work, ranges=Packed(left), size=size_of_work(piece.size for piece in left)) if left else None


def choose_rows(batch: Batch, job: Job, choice: Choice, most_records: int) -> Iterator[Batch]:
    """Of a table that names files: the rows that are left, in chunks, each row with a stamp of its own."""
    links, stamps = Links(batch, job), []
    paths = [links.paths_of(position) for position in range(len(batch))]
    named_paths = list(dict.fromkeys(path for own in paths for named in own for path in named))
    files: dict[str, InputFile] = {}
    for start in range(0, len(named_paths), _FILES_AHEAD):
        storage.fetch_ahead(some := named_paths[start : start + _FILES_AHEAD])
        files |= {path: InputFile.at(path, shown_name(job.request, path), storage.size(path)) for path in some}
    for position, row in enumerate(batch.rows.tolist()):
        contents = [[(files[path].path, files[path].fingerprint) for path in named] for named in paths[position]]
        stamps.append(stamp_of(batch.origin(position).stamp, row, contents))
    kept = job.already_published(stamps)
    choice.files.extend(files.values())
    choice.kept.extend((stamp, batch.origin(at).number) for at, stamp in enumerate(stamps) if stamp in kept)
    choice.ledger.add_stamps(left := [stamp for stamp in stamps if stamp not in kept])
    is_left: Array = np.array([stamp not in kept for stamp in stamps], bool)
    each_left = iter(left)
    for chunk in Links(batch.select(is_left), job).in_chunks(most_records):
        origins = [chunk.origin(position)._replace(stamp=next(each_left)) for position in range(len(chunk))]
        yield replace(chunk, origins=origins, origin_of=np.arange(len(chunk)))


def _choose_images(work: Work, job: Job, choice: Choice) -> Work | None:
    if job.published_stamps is None:  # their stamps are then made from the one read that the encoder needs anyway
        return work
    images, has_notes = reader_for(job).stamp_images(work)
    kept = job.already_published(stamp for stamp, _, _ in images)
    choice.kept.extend((stamp, number) for stamp, number, _ in images if stamp in kept)
    choice.files.extend(file for stamp, _, file in images if file and stamp in kept)
    skipped = frozenset(position for position, (stamp, _, _) in enumerate(images) if stamp in kept)
    size = work.size * (len(images) - len(skipped)) // max(1, len(images))
    return replace(work, skipped=skipped, size=size) if has_notes or len(skipped) < len(images) else None
