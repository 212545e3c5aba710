"""Finds the records of a TFRecord file and checks both CRCs of each, in bounded memory."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from shardwright.records import storage
from shardwright.records.dtypes import Array
from shardwright.records.manifest import Compression

HEADER_BYTES, FOOTER_BYTES = 12, 4
# The checks of a chunk have a fixed cost, so it holds many records, but few enough to stay in the cache.
_CHUNK_RECORDS, _LEAST_CHUNK_BYTES, _MOST_CHUNK_BYTES = 8192, 4 << 20, 30 << 20
_LARGEST_MESSAGE = 2**31 - 1  # protobuf's own limit
_LEAST_FRAME = HEADER_BYTES + FOOTER_BYTES
_RESTART_CRC = bytes(8) + bytes.fromhex("54641f64")  # takes the CRC's register from 0 to its initial value
_read_length = struct.Struct("<Q").unpack_from


class Source(Protocol):
    def readinto(self, buffer: memoryview, /) -> int: ...


@dataclass(frozen=True)
class Frames:
    """Consecutive records of a file. `content` is overwritten by those that follow."""

    content: memoryview
    first_record: int
    first_byte: int  # where `content` starts in the decompressed file
    starts: Array  # of the messages in `content`
    ends: Array
    is_intact: Array  # whether each message matches its CRC

    def message(self, position: int) -> bytes:
        return bytes(self.content[self.starts[position] : self.ends[position]])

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

    def __init__(self, stream: Source, compression: Compression) -> None:
        self._stream, self._compression = stream, compression
        self._inflater = zlib.decompressobj(31 if compression == "gzip" else 15)
        self._packed = memoryview(bytearray(1 << 16))
        self.damage: str | None = None

    def readinto(self, buffer: memoryview) -> int:
        if self._compression == "none":
            return self._stream.readinto(buffer)
        size = 0
        while size < len(buffer) and not self._inflater.eof and not self.damage:
            packed = self._inflater.unconsumed_tail or self._packed[: self._stream.readinto(self._packed)]
            try:
                part = self._inflater.decompress(packed, len(buffer) - size)
            except zlib.error as error:
                self.damage = f"the {self._compression} stream is damaged ({error})."
                break
            buffer[size : size + len(part)] = part
            size += len(part)
            if not packed and not part and not self._inflater.eof:
                self.damage = f"the {self._compression} stream is truncated."
        return size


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


def read_frames(stream: Source, compression: Compression, likely_offsets: Array) -> Iterator[Frames]:
    """`likely_offsets`, such as an index's, only make this faster. They may be wrong, or empty."""
    source, buffer = Decompressed(stream, compression), np.empty(0, np.uint8).data
    rest, record, offset, wanted = b"", 0, 0, 0
    while True:
        usual = min(max(_CHUNK_RECORDS * offset // max(1, record), _LEAST_CHUNK_BYTES), _MOST_CHUNK_BYTES)
        if len(buffer) < (size := max(usual, len(rest) + wanted)):
            buffer = np.empty(size, np.uint8).data
        buffer[: len(rest)] = rest
        if not (more := source.readinto(buffer[len(rest) : size])):
            break
        content = buffer[: len(rest) + more]
        frames = _find_frames(content, record, offset, likely_offsets[record:])
        used = int(frames.ends[-1]) + FOOTER_BYTES if len(frames.ends) else 0
        if used:
            yield frames
        rest, record, offset, wanted = bytes(content[used:]), record + len(frames.ends), offset + used, 0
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


def _find_frames(content: memoryview, first_record: int, first_byte: int, likely_offsets: Array) -> Frames:
    """The whole records at the start of `content`, up to the first with a damaged length."""
    known = _confirmed_ends(
        content, likely_offsets[: likely_offsets.searchsorted(first_byte + len(content))] - first_byte
    )
    start, limit, walked = (
        int(known[-1]) + _LEAST_FRAME if len(known) else HEADER_BYTES,
        len(content) - FOOTER_BYTES,
        [],
    )
    while start <= limit and (end := start + _read_length(content, start - HEADER_BYTES)[0]) <= limit:
        walked.append(end)
        start = end + _LEAST_FRAME

    ends = np.concatenate([known, np.array(walked, np.int64)])
    starts = np.concatenate([[0], ends + FOOTER_BYTES])[:-1] + HEADER_BYTES
    lengths, which = np.unique(ends - starts, return_inverse=True)
    length_crcs = np.array([crc32c(struct.pack("<Q", length)) for length in lengths.tolist()], np.uint32)
    damaged = np.flatnonzero(_stored_crcs(content, starts - 4) != length_crcs[which])
    starts, ends = (starts[: damaged[0]], ends[: damaged[0]]) if len(damaged) else (starts, ends)
    return Frames(content, first_record, first_byte, starts, ends, _check_messages(content, starts, ends))


def _confirmed_ends(content: memoryview, offsets: Array) -> Array:
    """Where the first messages end, for as long as each record's own length leads to the next of `offsets`."""
    offsets = offsets.clip(0, max(0, len(content) - 8)) if len(content) >= _LEAST_FRAME else offsets[:0]
    ends = offsets + HEADER_BYTES + np.minimum(_words(content, "<u8")[offsets], len(content)).astype(np.int64)
    is_right = (offsets == np.concatenate([[0], ends + FOOTER_BYTES])[:-1]) & (ends + FOOTER_BYTES <= len(content))
    return ends[np.logical_and.accumulate(is_right)]


def _check_messages(content: memoryview, starts: Array, ends: Array) -> Array:
    """Whether each message matches its CRC. It overwrites the bytes between them.

    A CRC's register is 0 after a message and its own complement. So with each stored CRC complemented, and each header
    replaced by bytes that start the register anew, one pass over the buffer ends at 0 if all are right. One wrong
    record always shows, and several hide each other as rarely as one CRC is right by chance.
    """
    stored = _stored_crcs(content, ends)
    if len(ends):
        _words(content, "<u4")[ends] = ~stored
        _words(content, f"V{HEADER_BYTES}")[starts - HEADER_BYTES] = np.void(_RESTART_CRC)
        if crc32c(content[starts[0] : ends[-1] + FOOTER_BYTES]) == 0xFFFFFFFF:  # the result is the complement
            return np.ones(len(ends), bool)
    found = [crc32c(content[start:end]) for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    return np.array(found, np.uint32) == stored


def _words(content: bytes | memoryview, dtype: str) -> Array:
    """The word at each byte of `content`."""
    return np.ndarray(max(0, len(content) - np.dtype(dtype).itemsize + 1), dtype, content, strides=(1,))


def _is_sound_header(header: bytes) -> bool:
    return bool(_stored_crcs(header, np.array([8]))[0] == crc32c(header[:8]))


def _stored_crcs(content: bytes | memoryview, positions: Array) -> Array:
    """The CRCs stored at `positions`, with TFRecord's masking undone."""
    rotated = _words(content, "<u4")[positions] - np.uint32(0xA282EAD8)
    return rotated << 15 | rotated >> 17
