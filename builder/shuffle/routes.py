"""Brings each shard the records of its windows, without every window reading from every run.

Shuffled runs each span all keys, so plain reading grows as runs x windows. While that is little, a shard is just told
where the runs are. Past that, one machine first merges the runs in groups, into runs that each span few keys. A cluster
cuts each run by shard, and sends the pieces through the runner's own shuffle.

For n runs, the first way reads n² slices, and the second 2n√n with one more copy on disk, which pays from about 32 GB.
"""

import contextlib
import math
import struct
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.builder.shuffle import layout
from shardwright.builder.shuffle.layout import Window
from shardwright.builder.shuffle.spill import RUN, SortedRun, append_run, read_run, read_windows
from shardwright.records import storage
from shardwright.records.dtypes import Array
from shardwright.records.encoding.column import binary_array, bounds_of, content_of, offsets_of

# On a disk, a slice of a run takes about as long as reading and writing this much once more.
BYTES_A_SLICE = 24 << 10
FEW_SLICES = 2000
_MOST_REREADS = 3  # of a run on shared storage, which is fetched whole for each slice
_ALL = 2**62

# A piece is a count, a header for each record, and then each record's strings. An empty one is null, but for a file.
_COUNT = struct.Struct("<I")
_STRINGS = {one.name: one.type for one in RUN if one.type in (pa.large_binary(), pa.large_string())}
_NUMBERS = {one.name: one.type for one in RUN if one.name not in _STRINGS}
_HEADER = np.dtype(
    [
        *{"chunk": "<i8", "flush": "<u4"}.items(),
        *((name, "<u4" if name == "size" else str(kind)) for name, kind in _NUMBERS.items()),
        ("lengths", "<u4", len(_STRINGS)),
    ]
)


@dataclass(frozen=True)
class Routes:
    """The windows of one partition, in order. Those on either side of a shard's end can share a bucket."""

    lows: Array
    highs: Array
    shards: Array  # the number of the task that writes each one's shard

    @staticmethod
    def of(shards: list[list[Window]], first_number: int) -> "Routes":
        lows, highs = np.array([window[:2] for own in shards for window in own], np.uint64).reshape(-1, 2).T.copy()
        return Routes(lows, highs, np.repeat(np.arange(len(shards)) + first_number, list(map(len, shards))))

    def spans(self, lows: Iterable[int] | Array, highs: Iterable[int] | Array) -> tuple[Array, Array]:
        """For ranges of keys: the first window that each touches, and the one after its last."""
        first = self.highs.searchsorted(np.asarray(lows, np.uint64))
        return first, self.lows.searchsorted(np.asarray(highs, np.uint64), side="right")


def groups_to_regroup(runs: list[SortedRun], routes: Routes, is_local: bool) -> list[list[SortedRun]]:
    """None, if the shards can read the runs as they are."""
    first, last = routes.spans([run.low for run in runs], [run.high for run in runs])
    slices, runs = int((last - first).sum()), sorted(runs)
    if not is_local:
        return [[run] for run in runs] if slices > _MOST_REREADS * len(runs) else []
    together = math.isqrt(len(runs) - 1) + 1
    if together < 3 or slices < FEW_SLICES or slices * BYTES_A_SLICE < sum(run.size for run in runs):
        return []
    return [runs[start : start + together] for start in range(0, len(runs), together)]


def refer(runs: list[SortedRun], routes: Routes) -> dict[int, list[SortedRun]]:
    """The runs that each shard needs."""
    by_shard: dict[int, list[SortedRun]] = {}
    first, last = routes.spans([run.low for run in runs], [run.high for run in runs])
    for run, lowest, highest in zip(runs, routes.shards[first].tolist(), routes.shards[last - 1].tolist(), strict=True):
        for shard in range(lowest, highest + 1):
            by_shard.setdefault(shard, []).append(run)
    return by_shard


def merge(runs: list[SortedRun], path: str) -> list[SortedRun]:
    """The same records, in runs that do not overlap. The given ones are consecutive in input order."""
    low, end = min(run.low for run in runs), max(run.high for run in runs) + 1
    parts = -(-sum(run.size for run in runs) // layout.WINDOW_BYTES)
    bounds = sorted({low + (end - low) * part // parts for part in range(parts + 1)})
    merged = []
    with storage.create(path) as stream:
        for start, stop in pairwise(bounds):
            tables = read_windows(runs, [Window(start, stop - 1, 0, _ALL)])
            if blocks := [block for table in tables for block in table.to_batches() if len(block)]:
                merged.append(append_run(stream, path, runs[0].order, pa.concat_batches(blocks)))
    return merged


def scatter(run: SortedRun, routes: Routes) -> Iterator[tuple[int, bytes]]:
    """The number of each shard that needs some of the run, and its piece. At scale, most pieces hold one record."""
    block = read_run(run)
    strings = [block[name].cast(pa.large_binary()).fill_null(b"") for name in _STRINGS]
    headers = np.empty(len(block), _HEADER)
    headers["chunk"], headers["flush"] = run.order
    headers["lengths"] = np.column_stack([np.diff(bounds_of(own)) for own in strings])
    for name in _NUMBERS:
        headers[name] = block[name].to_numpy()
    joined = pc.binary_join_element_wise(*strings, pa.scalar(b"", pa.large_binary()))
    content, bounds = content_of(joined), bounds_of(joined)

    first, last = routes.spans(headers["key"], headers["key"])
    lowest, highest = routes.shards[first], routes.shards[last - 1]
    shards = np.arange(lowest[0], highest[-1] + 1)
    spans = np.column_stack([shards, highest.searchsorted(shards), lowest.searchsorted(shards, side="right")])
    for shard, start, stop in spans[spans[:, 1] < spans[:, 2]].tolist():
        parts = _COUNT.pack(stop - start), headers[start:stop].tobytes(), content[bounds[start] : bounds[stop]].data
        yield shard, b"".join(parts)


@contextlib.contextmanager
def receive(pieces: Iterable[bytes]) -> Iterator[list[SortedRun]]:
    """One shard's pieces, in any order, as runs that do not overlap. Only this process can read them.

    They lie on the worker's disk, since a shard can be larger than its memory, in files with no name, which even a
    kill does not leave behind.
    """
    with tempfile.TemporaryFile() as stream:
        path, blocks = f"/dev/fd/{stream.fileno()}", enumerate(_sort_pieces(pieces))
        runs = [append_run(stream, path, (0, number), block) for number, block in blocks]
        stream.flush()
        yield runs


def _sort_pieces(pieces: Iterable[bytes]) -> Iterator[pa.RecordBatch]:
    """By key, and then in input order, as blocks of a window's size."""
    with tempfile.TemporaryFile() as header_file, tempfile.TemporaryFile() as string_file:
        for piece in pieces:
            end = _COUNT.size + _COUNT.unpack_from(piece)[0] * _HEADER.itemsize
            header_file.write(piece[_COUNT.size : end])
            string_file.write(memoryview(piece)[end:])
        if not header_file.tell():
            return
        headers, content = np.memmap(header_file, _HEADER, "r"), np.memmap(string_file, np.uint8, "r")
    sizes = headers["lengths"].sum(axis=1, dtype=np.int64)
    records, order = (
        binary_array(content, offsets_of(sizes)),
        np.lexsort([headers["flush"], headers["chunk"], headers["key"]]),
    )
    windows = offsets_of(sizes[order] + _HEADER.itemsize)[:-1] // layout.WINDOW_BYTES
    for own in np.split(order, np.flatnonzero(np.diff(windows)) + 1):
        yield _block_of(headers[own], content_of(records.take(own)))


def _block_of(headers: Array, content: Array) -> pa.RecordBatch:
    columns = {name: pa.array(headers[name], kind) for name, kind in _NUMBERS.items()}
    strings = binary_array(content, offsets_of(headers["lengths"].ravel()))
    for number, (name, kind) in enumerate(_STRINGS.items()):
        is_null = (headers["lengths"][:, number] == 0) & (name != "file")
        columns[name] = strings.take(pa.array(np.arange(number, len(strings), len(_STRINGS)), mask=is_null)).cast(kind)
    return pa.record_batch(columns).select(RUN.names)
