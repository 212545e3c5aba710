"""Leaves out of a work what the published version has already."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from shardwright.builder.job import Job
from shardwright.builder.read.linked_files import Links
from shardwright.builder.reuse.ledger import Ledger
from shardwright.columns.batch import Batch
from shardwright.columns.packed import Packed
from shardwright.records import storage
from shardwright.records.dtypes import Array
from shardwright.records.manifest import InputFile
from shardwright.sources import reader_for
from shardwright.sources.files.listing import shown_name
from shardwright.sources.reader import Chunk, size_of_chunk
from shardwright.sources.source_hash import hash_input, hash_values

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


def choose_chunk(chunk: Chunk, job: Job, choice: Choice) -> Chunk | None:
    """`job` is as the work's source sees it."""
    if not job.config_hashes:
        return chunk
    if job.settings.has_images:
        return _choose_images(chunk, job, choice)
    ranges = [
        piece._replace(input=piece.input._replace(source_hash=hash_input(piece.input, job.context)))
        for piece in chunk.ranges
    ]
    numbers = {piece.input.source_hash: piece.input.number for piece in ranges}
    # A table is read anew if it names files, and its rows are then chosen one by one.
    kept = set() if job.settings.has_linked_files else job.already_published(numbers)
    choice.kept.extend((source_hash, numbers[source_hash]) for source_hash in kept)
    choice.ledger.add_source_hashes(source_hash for source_hash in numbers if source_hash not in kept)
    left = [piece for piece in ranges if piece.input.source_hash not in kept]
    return replace(chunk, ranges=Packed(left), size=size_of_chunk(piece.size for piece in left)) if left else None


def choose_rows(batch: Batch, job: Job, choice: Choice, most_records: int) -> Iterator[Batch]:
    """Of a table that names files: the rows that are left, in chunks, each row with a stamp of its own."""
    links, source_hashes = Links(batch, job.context), []
    paths = [links.paths_of(position) for position in range(len(batch))]
    named_paths = list(dict.fromkeys(path for own in paths for named in own for path in named))
    files: dict[str, InputFile] = {}
    for start in range(0, len(named_paths), _FILES_AHEAD):
        storage.fetch_ahead(some := named_paths[start : start + _FILES_AHEAD])
        files |= {path: InputFile.at(path, shown_name(job.request.base, path), storage.size(path)) for path in some}
    for position, row in enumerate(batch.rows.tolist()):
        contents = [[(files[path].path, files[path].fingerprint) for path in named] for named in paths[position]]
        source_hashes.append(hash_values(batch.origin(position).source_hash, row, contents))
    kept = job.already_published(source_hashes)
    choice.files.extend(files.values())
    choice.kept.extend(
        (source_hash, batch.origin(at).number) for at, source_hash in enumerate(source_hashes) if source_hash in kept
    )
    choice.ledger.add_source_hashes(left := [source_hash for source_hash in source_hashes if source_hash not in kept])
    is_left: Array = np.array([source_hash not in kept for source_hash in source_hashes], bool)
    each_left = iter(left)
    for chunk in Links(batch.select(is_left), job.context).in_chunks(most_records):
        origins = [chunk.origin(position)._replace(source_hash=next(each_left)) for position in range(len(chunk))]
        yield replace(chunk, origins=origins, origin_of=np.arange(len(chunk)))


def _choose_images(chunk: Chunk, job: Job, choice: Choice) -> Chunk | None:
    if (
        job.published_source_hashes is None
    ):  # their stamps are then made from the one read that the encoder needs anyway
        return chunk
    images, has_notes = reader_for(job.context).hash_images(chunk)
    kept = job.already_published(source_hash for source_hash, _, _ in images)
    choice.kept.extend((source_hash, number) for source_hash, number, _ in images if source_hash in kept)
    choice.files.extend(file for source_hash, _, file in images if file and source_hash in kept)
    skipped = frozenset(position for position, (source_hash, _, _) in enumerate(images) if source_hash in kept)
    size = chunk.size * (len(images) - len(skipped)) // max(1, len(images))
    return replace(chunk, skipped=skipped, size=size) if has_notes or len(skipped) < len(images) else None
