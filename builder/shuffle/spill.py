"""Sorted runs of records in files, and the reading of a range of keys from many of them."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.builder.run import PlannedRun
from shardwright.builder.shuffle.layout import Histogram, Window
from shardwright.builder.splits.given import Partition
from shardwright.columns.scratch_tables import SPREAD, TableRef, append_table
from shardwright.records import storage
from shardwright.records.encoding.shard import DETAILS
from shardwright.records.encoding.wire import lengths_of
from shardwright.sources.source_hash import hash_values

RUN = pa.schema([("frame", pa.large_binary()), ("gap", pa.large_binary()), ("key", pa.uint64()), *DETAILS])
_FOR_THE_JOIN = ["identity", "content", "stratum", "given", "former", "stored", "place", "name", "order"]
RUN_BYTES = 32 << 20
_MAPPED_BYTES = 256 << 10  # a smaller run is read in less time than it is mapped
_PART_BYTES = 2 << 20  # of a sorted window, so that it is written while it is still in the processor's cache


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
    records: int
    identities: TableRef | None = None  # of new records, where splits are assigned

    @property
    def number(self) -> int:
        """The same for the blocks that were spilled together, and above that of any published shard."""
        return hash_values(self.run.order) >> 1

    @property
    def spread(self) -> int:
        return self.number % SPREAD


class Spiller:
    """Takes one chunk's batches of records. Each has the columns of RUN, and `partition`."""

    def __init__(self, run: PlannedRun, chunk: int) -> None:
        self._run, self._chunk, self._flushes = run, chunk, itertools.count()
        self._held: list[pa.RecordBatch] = []
        self._names: list[Partition] = []
        self._blocks: list[EncodedBlock] = []

    def add(self, block: pa.RecordBatch, names: list[Partition]) -> None:
        if names != self._names:
            self.finish()
        self._held.append(block)
        self._names = names
        # Batches that need no sorting are worth joining only if they are small, as those with gaps are.
        if sum(block.nbytes for block in self._held) >= (RUN_BYTES if self._run.settings.shuffle else RUN_BYTES >> 6):
            self.finish()

    def finish(self) -> list[EncodedBlock]:
        if self._held:
            block, self._held = self._held[0] if len(self._held) == 1 else pa.concat_batches(self._held), []
            self._blocks += spill(block, self._names, (self._chunk, next(self._flushes)), self._run)
        return self._blocks


def spill(block: pa.RecordBatch, names: list[Partition], order: tuple[int, int], run: PlannedRun) -> list[EncodedBlock]:
    """A sorted run for each partition, all in one file."""
    by_key, partitions = np.argsort(block["key"].to_numpy(), kind="stable"), block["partition"].to_numpy()
    blocks, bucket_bits = [], run.plan.bucket_bits if run.settings.shuffle else 64
    with storage.create(path := run.new_scratch("runs")) as stream:
        for partition in np.flatnonzero(np.bincount(partitions)).tolist():
            own = _in_order(block, at := by_key[partitions[by_key] == partition])
            sizes = own["size"].to_numpy(), lengths_of([own["frame"]])
            histogram = pa.table(vars(Histogram.of(own["key"].to_numpy(), *sizes, bucket_bits)))
            refs = append_run(stream, path, order, own.select(RUN.names)), append_table(stream, path, histogram)
            identities = None
            if "former" in own.schema.names:
                table = own.select(_FOR_THE_JOIN).append_column("at", pa.array(at, pa.int32()))
                identities = append_table(stream, path, table)
            blocks.append(EncodedBlock(names[partition], *refs, len(own), identities))
    return blocks


def append_run(stream: BinaryIO, path: str, order: tuple[int, int], block: pa.RecordBatch) -> SortedRun:
    keys, ref = block["key"].to_numpy(), append_table(stream, path, block)
    return SortedRun(order, int(keys[0]), int(keys[-1]), path, ref.start, ref.size)


def read_run(run: SortedRun) -> pa.RecordBatch:
    if run.size < _MAPPED_BYTES or storage.is_remote(run.path):
        return pa.ipc.open_stream(storage.read(run.path, run.start, run.size)).read_next_batch()
    with storage.open_arrow(run.path) as file:
        file.seek(run.start)
        # `read_buffer` has the kernel look up all its pages, which is a third of what a slice of a run costs.
        first, size = file.read_buffer(1), min(run.size, file.size() - run.start)
        return pa.ipc.open_stream(pa.foreign_buffer(first.address, size, first)).read_next_batch()


def read_windows(runs: Iterable[SortedRun], windows: Iterable[Window]) -> Iterator[pa.Table]:
    """The records of the windows, in order, and in parts."""
    runs = sorted(runs)
    lows, highs = np.array([(run.low, run.high) for run in runs], np.uint64).reshape(-1, 2).T
    for window in windows:
        touched = np.flatnonzero((lows <= np.uint64(window.high)) & (highs >= np.uint64(window.low)))
        if len(touched):
            yield from _read_window([runs[number] for number in touched.tolist()], window)


def _read_window(runs: list[SortedRun], window: Window) -> Iterator[pa.Table]:
    table = pa.Table.from_batches([_slice(run, window) for run in runs])
    keys = table["key"].to_numpy()
    if (keys[1:] >= keys[:-1]).all():
        yield table.slice(window.skip, window.take)
        return
    table = table.combine_chunks()  # or each `take` would
    order = np.argsort(keys, kind="stable")[window.skip : window.skip + window.take]
    step = 1 + _PART_BYTES * len(table) // table.nbytes
    yield from (table.take(order[at : at + step]) for at in range(0, len(order), step))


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
