"""Wraps messages in TFRecord frames: length, CRC of the length, message, CRC of the message."""

import struct
from typing import Any

import numpy as np
import pyarrow as pa
from fastcrc.crc32 import iscsi as crc32c

from shardwright.records.encoding import wire
from shardwright.records.encoding.column import binary_array, bounds_of, content_of

_HEADER_BYTES, _FOOTER_BYTES = 12, 4
FRAME_BYTES = _HEADER_BYTES + _FOOTER_BYTES


def frame_records(pieces: list[pa.Array]) -> pa.Array:
    """One framed record for each message that `pieces` make up."""
    lengths = wire.lengths_of(pieces)
    footers = binary_array(np.zeros(len(lengths), "<u4"), np.arange(len(lengths) + 1) * _FOOTER_BYTES)
    frames = wire.join([wire.look_up(lengths, _header), *pieces, footers])

    # The CRCs go into the joined buffer, so that the payload is copied only once.
    content, bounds = content_of(frames), bounds_of(frames)
    starts, ends = bounds[:-1] + _HEADER_BYTES, bounds[1:] - _FOOTER_BYTES
    view = content.data
    crcs = np.array([crc32c(view[a:b]) for a, b in zip(starts.tolist(), ends.tolist(), strict=True)], np.uint32)
    content[ends[:, None] + np.arange(_FOOTER_BYTES)] = _mask(crcs).astype("<u4").view(np.uint8).reshape(-1, 4)
    return frames


def _header(length: int) -> bytes:
    packed = struct.pack("<Q", length)
    return packed + struct.pack("<I", _mask(crc32c(packed)))


def _mask(crc: Any) -> Any:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
