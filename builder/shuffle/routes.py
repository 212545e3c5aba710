"""Brings each shard the records of its windows, without every window reading from every run.

Shuffled runs each span all keys, so plain reading grows as runs x windows. While that is little, a shard is just told
where the runs are. Past that, one machine first merges the runs in groups, into runs that each span few keys. A cluster
cuts each run by window, and sends the pieces through the runner's own shuffle.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.builder.job import Job
from shardwright.builder.shuffle import layout
from shardwright.builder.shuffle.layout import Window
from shardwright.builder.shuffle.spill import Run, append_run, read_run, read_windows, write_block
from shardwright.records import storage
from shardwright.records.dtypes import Array

# On a disk, a slice of a run takes about as long as reading and writing this much once more.
BYTES_A_SLICE = 24 << 10
FEW_SLICES = 2000
_MOST_REREADS = 3  # of a run on shared storage, which is fetched whole for each slice
_ALL = 2**62


class Piece(NamedTuple):
    """A run's records of one window, on their way through the runner's shuffle."""

    order: tuple[int, int]
    low: int
    high: int
    content: bytes


@dataclass(frozen=True)
class Routes:
    """The windows of one lane, in order. Those on either side of a shard's end can share a bucket."""

    lows: Array
    highs: Array
    shards: Array  # the number of each one's shard

    @staticmethod
    def of(shards: list[list[Window]], first_number: int) -> "Routes":
        lows, highs = np.array([window[:2] for own in shards for window in own], np.uint64).reshape(-1, 2).T.copy()
        return Routes(lows, highs, np.repeat(np.arange(len(shards)) + first_number, list(map(len, shards))))

    def spans(self, lows: Iterable[int] | Array, highs: Iterable[int] | Array) -> tuple[Array, Array]:
        """For ranges of keys: the first window that each touches, and the one after its last."""
        first = self.highs.searchsorted(np.asarray(lows, np.uint64))
        return first, self.lows.searchsorted(np.asarray(highs, np.uint64), side="right")


def groups_to_regroup(runs: list[Run], routes: Routes, is_local: bool) -> list[list[Run]]:
    """None, if the shards can read the runs as they are."""
    first, last = routes.spans([run.low for run in runs], [run.high for run in runs])
    slices, runs = int((last - first).sum()), sorted(runs)
    if not is_local:
        return [[run] for run in runs] if slices > _MOST_REREADS * len(runs) else []
    together = math.isqrt(len(runs) - 1) + 1
    if together < 3 or slices < FEW_SLICES or slices * BYTES_A_SLICE < sum(run.size for run in runs):
        return []
    return [runs[start : start + together] for start in range(0, len(runs), together)]


def refer(runs: list[Run], routes: Routes) -> dict[int, list[Run]]:
    """The runs that each shard needs."""
    by_shard: dict[int, list[Run]] = {}
    first, last = routes.spans([run.low for run in runs], [run.high for run in runs])
    for run, lowest, highest in zip(runs, routes.shards[first].tolist(), routes.shards[last - 1].tolist(), strict=True):
        for shard in range(lowest, highest + 1):
            by_shard.setdefault(shard, []).append(run)
    return by_shard


def merge(runs: list[Run], job: Job) -> list[Run]:
    """The same records, in runs that do not overlap. The given ones are consecutive in input order."""
    low, end = min(run.low for run in runs), max(run.high for run in runs) + 1
    parts = -(-sum(run.size for run in runs) // layout.WINDOW_BYTES)
    bounds = sorted({low + (end - low) * part // parts for part in range(parts + 1)})
    path, windows = job.new_scratch("runs"), [Window(start, stop - 1, 0, _ALL) for start, stop in pairwise(bounds)]
    with storage.create(path) as stream:
        tables = (table.combine_chunks() for table in read_windows(runs, windows) if len(table))
        return [append_run(stream, path, runs[0].order, table.to_batches()[0]) for table in tables]


def scatter(run: Run, routes: Routes) -> Iterator[tuple[int, Piece]]:
    """Each piece, with the number of its shard."""
    block = read_run(run)
    keys = block["key"].to_numpy()
    # From the records and not from the windows, of which there can be far more.
    spans = np.unique(np.column_stack(routes.spans(keys, keys)), axis=0).tolist()
    for window in sorted({window for first, last in spans for window in range(first, last)}):
        start, stop = keys.searchsorted(routes.lows[window]), keys.searchsorted(routes.highs[window], side="right")
        write_block(sink := pa.BufferOutputStream(), block.slice(start, stop - start))
        piece = Piece(run.order, int(keys[start]), int(keys[stop - 1]), sink.getvalue().to_pybytes())
        yield int(routes.shards[window]), piece


def receive(piece: Piece, stream: BinaryIO, path: str) -> Run:
    """Puts a piece into a file on the worker's own disk, since a shard can be larger than its memory."""
    start = stream.tell()
    return Run(piece.order, piece.low, piece.high, path, start, stream.write(piece.content))
