"""The shuffle: an external sort through files in the staging folder. Only references to them pass through Beam."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.records import storage
from shardwright.records.encoding.wire import lengths_of
from shardwright.transforms.job import Job
from shardwright.transforms.shuffle.layout import Histogram, Window

RUN_BYTES = 32 << 20
_SMALL_RUN_BYTES, _ALL_SMALL_RUNS_BYTES = 512 << 10, 32 << 20


class Run(NamedTuple):
    """Records of one split, sorted by key. Runs sort in input order, which breaks ties between keys."""

    work: int
    file: int
    part: int  # of the file
    low: int
    high: int


@dataclass
class Spilled:
    """All that one split has in the shuffle."""

    runs: list[Run] = field(default_factory=list)
    histogram: Histogram = field(default_factory=Histogram)

    def merge(self, other: "Spilled") -> None:
        self.runs += other.runs
        self.histogram += other.histogram


class Spiller:
    """Takes one work's blocks. Each has the columns `frame`, `gap`, `key` and `split`, and a shard's DETAILS."""

    def __init__(self, job: Job, work: int) -> None:
        self._job, self._work = job, work
        self._held: list[pa.RecordBatch] = []
        self._names: list[str] = []
        self._files = 0
        self._splits: dict[str, Spilled] = {}

    def add(self, block: pa.RecordBatch, split_names: list[str]) -> None:
        if split_names != self._names:
            self._flush()
        self._held.append(block)
        self._names = split_names
        if not self._job.settings.shuffle or sum(block.nbytes for block in self._held) >= RUN_BYTES:
            self._flush()

    def finish(self) -> dict[str, Spilled]:
        self._flush()
        return self._splits

    def _flush(self) -> None:
        if not self._held:
            return
        block = self._held[0] if len(self._held) == 1 else pa.concat_batches(self._held)
        self._held = []
        order, splits = np.argsort(block["key"].to_numpy(), kind="stable"), block["split"].to_numpy()
        block = block.drop_columns("split")
        path = _run_path(self._job, self._work, self._files)
        with storage.create(path) as stream, pa.ipc.new_file(stream, block.schema) as writer:
            for part, split in enumerate(np.flatnonzero(np.bincount(splits)).tolist()):
                run = _in_order(block, order[splits[order] == split])
                writer.write_batch(run)
                keys = run["key"].to_numpy()
                sizes = run["size"].to_numpy(), lengths_of([run["frame"]])
                histogram = Histogram.of(keys, *sizes, self._job.settings.shuffle)
                spilled = Spilled([Run(self._work, self._files, part, int(keys[0]), int(keys[-1]))], histogram)
                self._splits.setdefault(self._names[split], Spilled()).merge(spilled)
        self._files += 1


def read_windows(job: Job, runs: list[Run], windows: list[Window]) -> Iterator[pa.Table]:
    """The records of each window, in order."""
    runs = sorted(run for run in runs if run.low <= windows[-1].high and run.high >= windows[0].low)
    for window in windows:
        pieces = [_slice(job, run, window) for run in runs if run.low <= window.high and run.high >= window.low]
        table = pa.Table.from_batches(pieces)
        keys = table["key"].to_numpy()
        if (keys[1:] >= keys[:-1]).all():
            yield table.slice(window.skip, window.take)
        else:
            yield table.take(np.argsort(keys, kind="stable")[window.skip : window.skip + window.take])


def _slice(job: Job, run: Run, window: Window) -> pa.RecordBatch:
    small = _small_runs(job.folder)
    if (block := small.blocks.get(run)) is None:
        with storage.open_arrow(_run_path(job, run.work, run.file)) as file:
            block = pa.ipc.open_file(file).get_batch(run.part)
            if file.size() <= min(_SMALL_RUN_BYTES, _ALL_SMALL_RUNS_BYTES - small.size):
                block = small.blocks[run] = _copied(block)
                small.size += file.size()
    keys = block["key"].to_numpy()
    start, stop = keys.searchsorted(np.uint64(window.low)), keys.searchsorted(np.uint64(window.high), side="right")
    piece = block.slice(start, stop - start)
    # A small piece is copied so that its file is unmapped now: a window takes a piece of every run, and each
    # mapping keeps far more pages in memory than the piece has.
    return piece if run in small.blocks or 8 * len(piece) >= len(block) else _copied(piece)


@dataclass
class _SmallRuns:
    """Runs with gaps are small, and every shard needs every run, so opening them would be most of the work."""

    blocks: dict[Run, pa.RecordBatch] = field(default_factory=dict)
    size: int = 0


@functools.lru_cache(maxsize=1)
def _small_runs(version_folder: str) -> _SmallRuns:
    return _SmallRuns()


def _copied(block: pa.RecordBatch) -> pa.RecordBatch:
    return pa.concat_batches([block, block.slice(0, 0)])


def _in_order(block: pa.RecordBatch, order: np.ndarray) -> pa.RecordBatch:
    is_as_it_stands = len(order) == len(block) and (order[1:] > order[:-1]).all()
    return block if is_as_it_stands else block.take(order)


def _run_path(job: Job, work: int, file: int) -> str:
    return job.scratch("runs", f"{work:012x}-{file}.arrow")
