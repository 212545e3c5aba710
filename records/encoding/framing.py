"""Wraps messages in TFRecord frames: length, CRC of the length, message, CRC of the message."""

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from fastcrc.crc32 import iscsi as crc32c

from shardwright.records.dtypes import Array
from shardwright.records.encoding import wire
from shardwright.records.encoding.column import binary_array, bounds_of, content_of

_HEADER_BYTES, _FOOTER_BYTES = 12, 4
FRAME_BYTES = _HEADER_BYTES + _FOOTER_BYTES


def frame_records(pieces: list[pa.Array]) -> pa.Array:
    """One framed record for each message that `pieces` make up."""
    lengths = wire.lengths_of(pieces)
    frames = wire.join([wire.look_up(lengths, _header), *pieces, _footers(np.zeros(len(lengths), np.uint32))])

    # The CRCs go into the joined buffer, so that the payload is copied only once.
    content, bounds = content_of(frames), bounds_of(frames)
    starts, ends = bounds[:-1] + _HEADER_BYTES, bounds[1:] - _FOOTER_BYTES
    view = content.data
    crcs = np.array([crc32c(view[a:b]) for a, b in zip(starts.tolist(), ends.tolist(), strict=True)], np.uint32)
    np.ndarray(max(0, len(content) - 3), "<u4", content, strides=(1,))[ends] = _mask(crcs)
    return frames


def frame_without(pieces: list[pa.Array], left_out: int) -> tuple[pa.Array, Array]:
    """The same frames but for the bytes of one piece, and where in each frame those belong.

    The lengths and the CRCs still cover that piece, which is put back when the shard is written (shuffle/gaps.py).
    """
    heads = wire.join([wire.look_up(wire.lengths_of(pieces), _header), *pieces[:left_out]])
    nothing = binary_array(np.zeros(0), np.zeros(len(heads) + 1))  # in case no piece follows
    tails = wire.join([nothing, *pieces[left_out + 1 :]])
    # A second argument continues that CRC.
    crcs = [
        crc32c(tail, crc32c(payload, crc32c(head[_HEADER_BYTES:])))
        for head, payload, tail in zip(_views(heads), _views(pieces[left_out]), _views(tails), strict=True)
    ]
    return wire.join([heads, tails, _footers(_mask(np.array(crcs, np.uint32)))]), wire.lengths_of([heads])


def _views(piece: pa.Array) -> Iterator[memoryview]:
    content = content_of(piece).data
    return (content[start:end] for start, end in pairwise(bounds_of(piece).tolist()))


def _footers(masked_crcs: Array) -> pa.Array:
    return binary_array(masked_crcs.astype("<u4"), np.arange(len(masked_crcs) + 1) * _FOOTER_BYTES)


def _header(length: int) -> bytes:
    packed = struct.pack("<Q", length)
    return packed + struct.pack("<I", _mask(crc32c(packed)))


def _mask(crc: Any) -> Any:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
