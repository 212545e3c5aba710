"""Sorted runs of records in files, and the reading of a range of keys from many of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.builder.job import Job
from shardwright.builder.shuffle.layout import Histogram, Window
from shardwright.builder.shuffle.splits import Partition
from shardwright.records import storage
from shardwright.records.encoding.wire import lengths_of

RUN_BYTES = 32 << 20
_MAPPED_BYTES = 256 << 10  # a smaller run is read in less time than it is mapped


class Run(NamedTuple):
    """Records of one lane, sorted by key, as an Arrow stream in a part of a file."""

    order: tuple[int, int]  # the work and its flush: input order, which breaks ties between keys
    low: int
    high: int
    path: str
    start: int
    size: int


@dataclass
class Spilled:
    """All that one lane has in the shuffle."""

    runs: list[Run] = field(default_factory=list)
    _histograms: list[Histogram] = field(default_factory=list)
    _unsummed: int = 0  # buckets

    def add(self, runs: list[Run], histogram: Histogram) -> None:
        self.runs += runs
        self._histograms.append(histogram)
        self._unsummed += len(histogram.buckets)
        # Only once they are as long as the sum so far, or each run would cost a pass over all buckets.
        if self._unsummed >= len(self._histograms[0].buckets):
            _ = self.histogram

    def merge(self, other: "Spilled") -> None:
        self.add(other.runs, other.histogram)

    @property
    def histogram(self) -> Histogram:
        self._histograms, self._unsummed = [Histogram.sum(self._histograms)], 0
        return self._histograms[0]


class Spiller:
    """Takes one work's blocks. Each has the columns `frame`, `gap`, `key` and `lane`, and a shard's DETAILS."""

    def __init__(self, job: Job, chunk: int, bucket_bits: int) -> None:
        self._job, self._chunk = job, chunk
        self._bucket_bits = bucket_bits if job.settings.shuffle else 64
        self._held: list[pa.RecordBatch] = []
        self._names: list[Partition] = []
        self._flushes = 0
        self._partitions: dict[Partition, Spilled] = {}

    def add(self, block: pa.RecordBatch, names: list[Partition]) -> None:
        if names != self._names:
            self._flush()
        self._held.append(block)
        self._names = names
        if not self._job.settings.shuffle or sum(block.nbytes for block in self._held) >= RUN_BYTES:
            self._flush()

    def finish(self) -> dict[Partition, Spilled]:
        self._flush()
        return self._partitions

    def _flush(self) -> None:
        if not self._held:
            return
        block = self._held[0] if len(self._held) == 1 else pa.concat_batches(self._held)
        self._held = []
        order, partitions = np.argsort(block["key"].to_numpy(), kind="stable"), block["partition"].to_numpy()
        block, path = block.drop_columns("partition"), self._job.new_scratch("runs")
        with storage.create(path) as stream:
            for partition in np.flatnonzero(np.bincount(partitions)).tolist():
                own = _in_order(block, order[partitions[order] == partition])
                sizes = own["size"].to_numpy(), lengths_of([own["frame"]])
                histogram = Histogram.of(own["key"].to_numpy(), *sizes, self._bucket_bits)
                run = append_run(stream, path, (self._chunk, self._flushes), own)
                self._partitions.setdefault(self._names[partition], Spilled()).add([run], histogram)
        self._flushes += 1


def append_run(stream: BinaryIO, path: str, order: tuple[int, int], block: pa.RecordBatch) -> Run:
    start, keys = stream.tell(), block["key"].to_numpy()
    write_block(stream, block)
    return Run(order, int(keys[0]), int(keys[-1]), path, start, stream.tell() - start)


def write_block(sink: BinaryIO | pa.NativeFile, block: pa.RecordBatch) -> None:
    with pa.ipc.new_stream(sink, block.schema) as writer:
        writer.write_batch(block)


def read_run(run: Run) -> pa.RecordBatch:
    if run.size < _MAPPED_BYTES or storage.is_remote(run.path):
        return pa.ipc.open_stream(storage.read(run.path, run.start, run.size)).read_next_batch()
    with storage.open_arrow(run.path) as file:
        file.seek(run.start)
        return pa.ipc.open_stream(file.read_buffer(run.size)).read_next_batch()


def read_windows(runs: Iterable[Run], windows: Iterable[Window]) -> Iterator[pa.Table]:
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


def _slice(run: Run, window: Window) -> pa.RecordBatch:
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
