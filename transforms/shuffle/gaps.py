"""Keeps large payloads out of the shuffle, so that they are written once and not twice.

Where a record holds a stretch of an input file unchanged, such as a JPEG or a row of an npy, its frame is spilled with
a gap and a note of where the bytes are. The gap is filled from the input when the shard is written. The frame's CRC
is from the first read, so an input that changes in between is noticed.
"""

import contextlib
import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from shardwright.records import storage
from shardwright.records.dtypes import Array
from shardwright.records.encoding import wire
from shardwright.records.encoding.column import binary_array, bounds_of, content_of, offsets_of
from shardwright.records.encoding.framing import frame_records, frame_without, matches_its_crc
from shardwright.records.errors import DataError
from shardwright.transforms.columns.batch import Verbatim

LEAST_GAP_BYTES = 16 << 10  # on average; below this, one read a record costs more than a second write
_FILL_BYTES = 1 << 20  # at a time, so that it is written while it is still in the processor's cache
_GAP = struct.Struct("<QQ")  # where the gap is in the frame, and where its bytes are in the file; the path follows


def frame_for_shuffle(pieces: list[pa.Array], candidates: list[Verbatim]) -> pa.RecordBatch:
    """For each record: its `frame`, its `gap` or null, and the `size` of the whole frame."""
    for verbatim in sorted(candidates, key=lambda one: -one.values.nbytes):
        position = next((at for at, piece in enumerate(pieces) if _is_same_memory(piece, verbatim.values)), None)
        if position is not None and verbatim.values.nbytes >= LEAST_GAP_BYTES * len(verbatim.values):
            frames, places = frame_without(pieces, position)
            notes = zip(places.tolist(), verbatim.starts, verbatim.paths, strict=True)
            gaps = pa.array([_GAP.pack(at, start) + os.fsencode(path) for at, start, path in notes], pa.large_binary())
            return pa.record_batch({"frame": frames, "gap": gaps, "size": wire.lengths_of([frames, verbatim.values])})
    frames = frame_records(pieces)
    gaps = pa.nulls(len(frames), pa.large_binary())
    return pa.record_batch({"frame": frames, "gap": gaps, "size": wire.lengths_of([frames])})


def fill_gaps(block: pa.Table) -> Iterator[pa.Table]:
    """The same records, with whole frames."""
    if block["gap"].null_count == len(block):
        yield block
        return
    sizes, column = block["size"].to_numpy(), block.schema.get_field_index("frame")
    cuts = np.flatnonzero(np.diff(offsets_of(sizes)[:-1] // _FILL_BYTES, prepend=-1)).tolist()
    with contextlib.closing(_Inputs()) as inputs:
        for start, stop in zip(cuts, [*cuts[1:], len(block)], strict=True):
            part = block.slice(start, stop - start)
            yield part.set_column(column, "frame", _filled(part, offsets_of(sizes[start:stop]), inputs))


def _filled(part: pa.Table, offsets: Array, inputs: "_Inputs") -> pa.Array:
    content, bounds = np.empty(offsets[-1], np.uint8), offsets.tolist()
    for number, (frame, gap) in enumerate(zip(part["frame"].to_pylist(), part["gap"].to_pylist(), strict=True)):
        whole = content.data[bounds[number] : bounds[number + 1]]
        if gap is None:
            whole[:] = frame
            continue
        (at, start), path = _GAP.unpack_from(gap), os.fsdecode(gap[_GAP.size :])
        end = at + len(whole) - len(frame)
        whole[:at], whole[end:] = frame[:at], frame[at:]
        if inputs.read_into(path, start, whole[at:end]) != end - at or not matches_its_crc(whole):
            raise DataError(f"{path} changed during the build. Build again when nothing is writing to it.")
    return binary_array(content, offsets)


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
