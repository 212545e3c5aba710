"""Keeps large payloads out of the shuffle, so that they are written once and not twice.

Where a record holds a stretch of an input file unchanged, such as a JPEG or a row of an npy, its frame is spilled with
a gap and a note of where the bytes are. The gap is filled from the input when the shard is written. The frame's CRC
is from the first read, so validation notices an input that changes in between. An input in an object store
gets no gaps, since each would cost a request.
"""

import contextlib
import os
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.columns.batch import Verbatim
from shardwright.records import storage
from shardwright.records.encoding import wire
from shardwright.records.encoding.column import bounds_of, content_of
from shardwright.records.encoding.framing import frame_records, frame_without
from shardwright.sources.files.changing import changed_error

LEAST_GAP_BYTES = 16 << 10  # on average; below this, one read a record costs more than a second write
_FILL_BYTES = 1 << 20  # at a time, so that it is written while it is still in the processor's cache
_GAP = struct.Struct("<QQ")  # the path follows


class _Gap(NamedTuple):
    at: int  # in the frame
    start: int  # of its bytes in the file
    path: str

    @staticmethod
    def of(note: bytes) -> "_Gap":
        at, start = _GAP.unpack_from(note)
        return _Gap(at, start, os.fsdecode(note[_GAP.size :]))


def frame_for_shuffle(pieces: list[pa.Array], candidates: list[Verbatim]) -> pa.RecordBatch:
    """For each record: its `frame`, its `gap` or null, and the `size` of the whole frame."""
    on_disk = (one for one in candidates if not any(map(storage.is_remote, one.paths[:1])))
    for verbatim in sorted(on_disk, key=lambda one: -one.values.nbytes):
        position = next((at for at, piece in enumerate(pieces) if _is_same_memory(piece, verbatim.values)), None)
        if position is not None and verbatim.values.nbytes >= LEAST_GAP_BYTES * len(verbatim.values):
            frames, places = frame_without(pieces, position)
            notes = zip(places.tolist(), verbatim.starts, verbatim.paths, strict=True)
            gaps = pa.array([_GAP.pack(at, start) + os.fsencode(path) for at, start, path in notes], pa.large_binary())
            return pa.record_batch({"frame": frames, "gap": gaps, "size": wire.lengths_of([frames, verbatim.values])})
    frames = frame_records(pieces)
    gaps = pa.nulls(len(frames), pa.large_binary())
    return pa.record_batch({"frame": frames, "gap": gaps, "size": wire.lengths_of([frames])})


def whole_frames(block: pa.Table) -> Iterator[memoryview]:
    """The records' bytes, with any gaps filled."""
    if block["gap"].null_count == len(block):
        yield from (content_of(frames).data for frames in block["frame"].chunks)
        return
    frames, notes, sizes = (block[name].to_pylist() for name in ("frame", "gap", "size"))
    gaps = [_Gap.of(note) if note else None for note in notes]
    buffer, used = np.empty(max(_FILL_BYTES, *sizes), np.uint8).data, 0
    for frame, gap, size in zip(frames, gaps, sizes, strict=True):
        if gap:
            storage.read_ahead(gap.path, gap.start, size - len(frame))
    with contextlib.closing(_Inputs()) as inputs:
        for frame, gap, size in zip(frames, gaps, sizes, strict=True):
            if used + size > len(buffer):
                yield buffer[:used]
                used = 0
            _fill(buffer[used : used + size], frame, gap, inputs)
            used += size
    yield buffer[:used]


def _fill(whole: memoryview, frame: bytes, gap: _Gap | None, inputs: "_Inputs") -> None:
    if gap is None:
        whole[:] = frame
        return
    at, start, path = gap
    end = at + len(whole) - len(frame)
    whole[:at], whole[end:] = frame[:at], frame[at:]
    if inputs.read_into(path, start, whole[at:end]) != end - at:
        raise changed_error(path)


class _Inputs:
    """Keeps the last file open, since the next record is often in it too."""

    def __init__(self) -> None:
        self._open: tuple[str, BinaryIO] | None = None

    def read_into(self, path: str, start: int, buffer: memoryview) -> int:
        if self._open is None or self._open[0] != path:
            self.close()
            self._open = path, storage.open_file(path, is_buffered=False)
        self._open[1].seek(start)
        return storage.read_into(self._open[1], buffer)

    def close(self) -> None:
        if self._open:
            self._open[1].close()


def _is_same_memory(piece: pa.Array, values: pa.Array) -> bool:
    """True only if nothing between the reader and the encoder has cast, reordered or dropped a value."""
    is_at_same_address = content_of(piece).ctypes.data == content_of(values).ctypes.data
    return is_at_same_address and np.array_equal(bounds_of(piece), bounds_of(values))
