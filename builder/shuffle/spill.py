"""Sorted runs of records in files, and the reading of a range of keys from many of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.builder.shuffle.layout import Histogram, Window
from shardwright.builder.shuffle.splits import Partition
from shardwright.columns.scratch_tables import TableRef, append_table
from shardwright.records import storage
from shardwright.records.encoding.wire import lengths_of

RUN_BYTES = 32 << 20
_MAPPED_BYTES = 256 << 10  # a smaller run is read in less time than it is mapped


class SortedRun(NamedTuple):
    """Records of one partition, sorted by key, as an Arrow stream in a part of a file."""

    order: tuple[int, int]  # the chunk and its flush: input order, which breaks ties between keys
    low: int
    high: int
    path: str
    start: int
    size: int


@dataclass(frozen=True)
class EncodedBlock:
    """A reference to some encoded records."""

    partition: Partition
    run: SortedRun
    histogram: TableRef


class Spiller:
    """Takes one chunk's blocks. Each has the columns `frame`, `gap`, `key` and `partition`, and a shard's DETAILS."""

    def __init__(self, new_path: Callable[[], str], chunk: int, bucket_bits: int, *, shuffles: bool) -> None:
        self._new_path, self._chunk, self._shuffles = new_path, chunk, shuffles
        self._bucket_bits = bucket_bits if shuffles else 64
        self._held: list[pa.RecordBatch] = []
        self._names: list[Partition] = []
        self._flushes = 0
        self._blocks: list[EncodedBlock] = []

    def add(self, block: pa.RecordBatch, names: list[Partition]) -> None:
        if names != self._names:
            self._flush()
        self._held.append(block)
        self._names = names
        if not self._shuffles or sum(block.nbytes for block in self._held) >= RUN_BYTES:
            self._flush()

    def finish(self) -> list[EncodedBlock]:
        self._flush()
        return self._blocks

    def _flush(self) -> None:
        if not self._held:
            return
        block = self._held[0] if len(self._held) == 1 else pa.concat_batches(self._held)
        self._held = []
        order, partitions = np.argsort(block["key"].to_numpy(), kind="stable"), block["partition"].to_numpy()
        block, path = block.drop_columns("partition"), self._new_path()
        with storage.create(path) as stream:
            for partition in np.flatnonzero(np.bincount(partitions)).tolist():
                own = _in_order(block, order[partitions[order] == partition])
                sizes = own["size"].to_numpy(), lengths_of([own["frame"]])
                histogram = Histogram.of(own["key"].to_numpy(), *sizes, self._bucket_bits)
                run = append_run(stream, path, (self._chunk, self._flushes), own)
                counts = append_table(stream, path, pa.table(vars(histogram)))
                self._blocks.append(EncodedBlock(self._names[partition], run, counts))
        self._flushes += 1


def append_run(stream: BinaryIO, path: str, order: tuple[int, int], block: pa.RecordBatch) -> SortedRun:
    keys, ref = block["key"].to_numpy(), append_table(stream, path, block)
    return SortedRun(order, int(keys[0]), int(keys[-1]), path, ref.start, ref.size)


def read_run(run: SortedRun) -> pa.RecordBatch:
    if run.size < _MAPPED_BYTES or storage.is_remote(run.path):
        return pa.ipc.open_stream(storage.read(run.path, run.start, run.size)).read_next_batch()
    with storage.open_arrow(run.path) as file:
        file.seek(run.start)
        return pa.ipc.open_stream(file.read_buffer(run.size)).read_next_batch()


def read_windows(runs: Iterable[SortedRun], windows: Iterable[Window]) -> Iterator[pa.Table]:
    """The records of each window, in order."""
    runs = sorted(runs)
    lows, highs = np.array([(run.low, run.high) for run in runs], np.uint64).reshape(-1, 2).T
    for window in windows:
        touched = np.flatnonzero((lows <= np.uint64(window.high)) & (highs >= np.uint64(window.low)))
        if not len(touched):
            continue
        table = pa.Table.from_batches([_slice(runs[number], window) for number in touched.tolist()])
        keys = table["key"].to_numpy()
        if (keys[1:] >= keys[:-1]).all():
            yield table.slice(window.skip, window.take)
        else:
            yield table.take(np.argsort(keys, kind="stable")[window.skip : window.skip + window.take])


def _slice(run: SortedRun, window: Window) -> pa.RecordBatch:
    block = read_run(run)
    keys = block["key"].to_numpy()
    start, stop = keys.searchsorted(np.uint64(window.low)), keys.searchsorted(np.uint64(window.high), side="right")
    piece = block.slice(start, stop - start)
    # A small piece is copied so that its run is let go now: a window takes a piece of every run, and each
    # mapping keeps far more pages in memory than the piece has.
    return piece if 8 * len(piece) >= len(block) else pa.concat_batches([piece, piece.slice(0, 0)])


def _in_order(block: pa.RecordBatch, order: np.ndarray) -> pa.RecordBatch:
    is_as_it_stands = len(order) == len(block) and (order[1:] > order[:-1]).all()
    return block if is_as_it_stands else block.take(order)
