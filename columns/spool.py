"""Keeps batches in the staging folder, so that the work that made them is done once."""

import pickle
from collections.abc import Iterable, Iterator

from shardwright.columns.batch import Batch
from shardwright.records import storage


def write_spool(path: str, batches: Iterable[Batch]) -> None:
    with storage.create(path) as stream:
        for batch in batches:
            pickle.dump(batch, stream, pickle.HIGHEST_PROTOCOL)


def read_spool(path: str) -> Iterator[Batch]:
    """Only for a file that this build wrote."""
    size = storage.size(path)
    with storage.open_file(path) as stream:
        while stream.tell() < size:
            yield pickle.load(stream)
