"""Finds the records of a TFRecord file and checks both CRCs of each, in bounded memory."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from shardwright.records import storage
from shardwright.records.dtypes import Array
from shardwright.records.manifest import Compression

HEADER_BYTES, FOOTER_BYTES = 12, 4
_CHUNK_BYTES = 8 << 20
_LARGEST_MESSAGE = 2**31 - 1  # protobuf's own limit
_read_length = struct.Struct("<Q").unpack_from


@dataclass(frozen=True)
class Frames:
    """Consecutive records of a file."""

    content: bytes
    first_record: int
    first_byte: int  # where `content` starts in the decompressed file
    starts: Array  # of the messages in `content`
    ends: Array
    is_intact: Array  # whether each message matches its CRC

    def message(self, position: int) -> bytes:
        return self.content[self.starts[position] : self.ends[position]]

    def offset(self, position: int) -> int:
        return self.first_byte + int(self.starts[position]) - HEADER_BYTES


class FramingError(Exception):
    """No further record can be found."""

    def __init__(self, record: int, offset: int, cause: str) -> None:
        last = f"The last good record is {record - 1}." if record else "No record before it is whole."
        super().__init__(f"{cause} {last}")
        self.record, self.offset = record, offset


class Decompressed:
    """A stream's bytes after decompression. Damage ends the stream early, and is kept in `damage`."""

    def __init__(self, stream: BinaryIO, compression: Compression) -> None:
        self._stream, self._compression = stream, compression
        self._inflater = zlib.decompressobj(31 if compression == "gzip" else 15)
        self.damage: str | None = None

    def read(self, size: int) -> bytes:
        if self._compression == "none":
            return self._stream.read(size)
        parts = []
        while size > 0 and not self._inflater.eof and not self.damage:
            packed = self._inflater.unconsumed_tail or self._stream.read(1 << 16)
            try:
                parts.append(self._inflater.decompress(packed, size))
            except zlib.error as error:
                self.damage = f"the {self._compression} stream is damaged ({error})."
                break
            size -= len(parts[-1])
            if not packed and not parts[-1] and not self._inflater.eof:
                self.damage = f"the {self._compression} stream is truncated."
        return b"".join(parts)


def sniff_compression(path: str) -> Compression | None:
    """How a file is compressed, going by its first bytes."""
    start = storage.read(path, 0, HEADER_BYTES)
    if len(start) == HEADER_BYTES and _is_sound_header(start):
        return "none"
    if start[:3] == b"\x1f\x8b\x08":
        return "gzip"
    if len(start) >= 2 and start[0] & 0x0F == 8 and int.from_bytes(start[:2], "big") % 31 == 0:
        return "zlib"
    return None


def read_frames(stream: BinaryIO, compression: Compression) -> Iterator[Frames]:
    source = Decompressed(stream, compression)
    rest, record, offset, wanted = b"", 0, 0, 0
    while more := source.read(max(_CHUNK_BYTES, wanted)):
        content = rest + more
        frames = _find_frames(content, record, offset)
        used = int(frames.ends[-1]) + FOOTER_BYTES if len(frames.ends) else 0
        if used:
            yield frames
        rest, record, offset, wanted = content[used:], record + len(frames.ends), offset + used, 0
        if len(rest) >= HEADER_BYTES:
            # A length is trusted, and its bytes asked for, only once its CRC has vouched for it.
            (length,) = _read_length(rest)
            if not _is_sound_header(rest) or length > _LARGEST_MESSAGE:
                raise FramingError(record, offset, "the record's length is damaged: it does not match its CRC.")
            wanted = HEADER_BYTES + length + FOOTER_BYTES - len(rest)
    if source.damage:
        raise FramingError(record, offset, source.damage)
    if rest:
        missing = f", {wanted:,} before its end" if wanted else ""
        raise FramingError(record, offset, f"the file is truncated {len(rest):,} bytes into this record{missing}.")


def _find_frames(content: bytes, first_record: int, first_byte: int) -> Frames:
    """The whole records at the start of `content`, up to the first with a damaged length."""
    view, limit = memoryview(content), len(content) - FOOTER_BYTES
    message_ends, crcs = [], []
    start = HEADER_BYTES
    while start <= limit and (end := start + _read_length(content, start - HEADER_BYTES)[0]) <= limit:
        message_ends.append(end)
        crcs.append(crc32c(view[start:end]))
        start = end + FOOTER_BYTES + HEADER_BYTES

    ends = np.array(message_ends, np.int64)
    starts = np.concatenate([[0], ends + FOOTER_BYTES])[:-1] + HEADER_BYTES
    lengths, which = np.unique(ends - starts, return_inverse=True)
    length_crcs = np.array([crc32c(struct.pack("<Q", length)) for length in lengths.tolist()], np.uint32)
    damaged = np.flatnonzero(_stored_crcs(content, starts - 4) != length_crcs[which])
    sound = damaged[0] if len(damaged) else len(ends)
    is_intact = _stored_crcs(content, ends) == np.array(crcs, np.uint32)
    return Frames(content, first_record, first_byte, starts[:sound], ends[:sound], is_intact[:sound])


def _is_sound_header(header: bytes) -> bool:
    return bool(_stored_crcs(header, np.array([8]))[0] == crc32c(header[:8]))


def _stored_crcs(content: bytes, positions: Array) -> Array:
    """The CRCs stored at `positions`, with TFRecord's masking undone."""
    words: Array = np.ndarray(max(0, len(content) - 3), "<u4", content, strides=(1,))
    rotated = words[positions] - np.uint32(0xA282EAD8)
    return rotated << 15 | rotated >> 17
