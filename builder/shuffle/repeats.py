"""Numbers the records of a PCollection that are equal, which a shuffle by content would otherwise keep together."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shardwright.columns.scratch_tables import positions_by_label
from shardwright.records.dtypes import Array

_PARTS = 256


@dataclass(frozen=True)
class Hashes:
    """Those of one chunk's records whose hashes fall into one part."""

    number: int  # the part's
    chunk: int
    positions: Array
    hashes: Array


@dataclass(frozen=True)
class Repeats:
    """Some of a chunk's records, each with how many equal ones come before it."""

    number: int  # the chunk's
    positions: Array
    numbers: Array


def divide(chunk: int, hashes: Array) -> Iterator[Hashes]:
    for part, positions in positions_by_label(hashes % _PARTS):
        yield Hashes(part, chunk, positions, hashes[positions])


def find(parts: list[Hashes]) -> Iterator[Repeats]:
    """It does not matter which of two equal records counts as the first."""
    hashes = np.concatenate([part.hashes for part in parts])
    order = np.argsort(hashes)
    ascending = hashes[order]
    numbers = np.arange(len(order)) - ascending.searchsorted(ascending)
    repeated, numbers = order[numbers > 0], numbers[numbers > 0]
    chunks = np.repeat([part.chunk for part in parts], [len(part.hashes) for part in parts])[repeated]
    positions = np.concatenate([part.positions for part in parts])[repeated]
    for chunk, own in positions_by_label(chunks):
        yield Repeats(chunk, positions[own], numbers[own])
