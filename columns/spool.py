"""Keeps batches in scratch files, so that the work that made them is done once."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from shardwright.columns.batch import Batch
from shardwright.records import serializing, storage
from shardwright.records.errors import DataError
from shardwright.records.serializing import Untyped


def write_spool(path: str, batches: Iterable[Batch]) -> None:
    with storage.create(path) as stream:
        for batch in batches:
            # `verbatim` is known by its address in memory, so it would be only a second copy.
            kept = replace(batch, raw=None, verbatim=[])
            try:
                serializing.dump((kept, Untyped(batch.raw)), stream)
            except TypeError:
                _require_storable(batch)
                raise


def read_spool(path: str) -> Iterator[Batch]:
    with storage.open_file(path) as stream:
        for batch, raw in serializing.load_all(stream, tuple[Batch, list[dict[Any, Any]] | None], path):
            yield replace(batch, raw=raw)


def _require_storable(batch: Batch) -> None:
    for position, record in enumerate(batch.raw or ()):
        for name, value in record.items():
            try:
                serializing.dumps(Untyped(value))
            except TypeError as error:
                raise DataError(
                    f"{batch.place(position)}: {name!r} cannot be handed to `preprocess`, since {error}. Convert it to "
                    "numbers, text, bytes, dates, arrays, lists or dicts first, or leave it out."
                ) from None
