"""Numbers the records of a PCollection that are equal, which a shuffle by content would otherwise keep together."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shardwright.records.dtypes import Array

_PARTS = 256


class Rows(NamedTuple):
    """Those of one work's records whose hashes fall into one part."""

    chunk: int
    positions: Array
    hashes: Array


class Repeats(NamedTuple):
    """Some of a work's records, each with how many equal ones come before it."""

    positions: Array
    numbers: Array


def divide(chunk: int, hashes: Array) -> Iterator[tuple[int, Rows]]:
    for part, positions in _groups(hashes % _PARTS):
        yield part, Rows(chunk, positions, hashes[positions])


def find(parts: list[Rows]) -> Iterator[tuple[int, Repeats]]:
    """By work. It does not matter which of two equal records counts as the first."""
    hashes = np.concatenate([part.hashes for part in parts])
    order = np.argsort(hashes)
    ascending = hashes[order]
    numbers = np.arange(len(order)) - ascending.searchsorted(ascending)
    repeated, numbers = order[numbers > 0], numbers[numbers > 0]
    chunks = np.repeat([part.chunk for part in parts], [len(part.hashes) for part in parts])[repeated]
    positions = np.concatenate([part.positions for part in parts])[repeated]
    for chunk, own in _groups(chunks):
        yield chunk, Repeats(positions[own], numbers[own])


def _groups(labels: Array) -> Iterator[tuple[int, Array]]:
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)
