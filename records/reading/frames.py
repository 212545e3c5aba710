"""Finds the records of a TFRecord file and checks both CRCs of each, in bounded memory."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from shardwright.records.dtypes import Array
from shardwright.records.manifest import Compression
from shardwright.records.reading.inflating import Decompressed, Source

HEADER_BYTES, FOOTER_BYTES = 12, 4
# The checks of a chunk have a fixed cost, so it holds many records, but few enough to stay in the cache.
_CHUNK_RECORDS, _LEAST_CHUNK_BYTES, _MOST_CHUNK_BYTES = 4096, 2 << 20, 30 << 20
LARGEST_MESSAGE = 2**31 - 1  # protobuf's own limit
FRAME_BYTES = HEADER_BYTES + FOOTER_BYTES
_RESTART_CRC = bytes(8) + bytes.fromhex("54641f64")  # takes the CRC's register from 0 to its initial value
DAMAGED_LENGTH = "the record's length is damaged: it does not match its CRC."
_read_length = struct.Struct("<Q").unpack_from


@dataclass(frozen=True)
class Frames:
    """Consecutive records of a file."""

    content: memoryview
    first_record: int
    first_byte: int  # where `content` starts in the decompressed file
    starts: Array  # of the messages in `content`
    ends: Array
    is_intact: Array  # whether each message matches its CRC

    def message(self, position: int) -> bytes:
        return bytes(self.content[self.starts[position] : self.ends[position]])

    def views(self) -> Iterator[memoryview]:
        """Of all messages."""
        content = self.content
        return (content[start:end] for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True))

    def offset(self, position: int) -> int:
        return self.first_byte + int(self.starts[position]) - HEADER_BYTES


class FramingError(Exception):
    """No further record can be found."""

    def __init__(self, record: int, offset: int, cause: str) -> None:
        super().__init__(f"{cause} {last_good(record)}")
        self.record, self.offset = record, offset


def sniff_compression(start: bytes) -> Compression | None:
    """How a file is compressed, going by its first bytes."""
    if sound_length(start) is not None:
        return "none"
    if start[:3] == b"\x1f\x8b\x08":
        return "gzip"
    if len(start) >= 2 and start[0] & 0x0F == 8 and int.from_bytes(start[:2], "big") % 31 == 0:
        return "zlib"
    return None


def read_frames(stream: Source, compression: Compression, likely_offsets: Array) -> Iterator[Frames]:
    """`likely_offsets`, such as an index's, only make this faster. They may be wrong, or empty.

    Each run's content is overwritten by the next.
    """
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
        frames = find_frames(content, record, offset, likely_offsets[record:])
        used = int(frames.ends[-1]) + FOOTER_BYTES if len(frames.ends) else 0
        if used:
            yield frames
        rest, record, offset, wanted = bytes(content[used:]), record + len(frames.ends), offset + used, 0
        if len(rest) >= HEADER_BYTES:
            # A length is trusted, and its bytes asked for, only once its CRC has vouched for it.
            if (length := sound_length(rest)) is None or length > LARGEST_MESSAGE:
                raise FramingError(record, offset, DAMAGED_LENGTH)
            wanted = HEADER_BYTES + length + FOOTER_BYTES - len(rest)
    if source.damage:
        raise FramingError(record, offset, source.damage)
    if rest:
        raise FramingError(record, offset, explain_truncation(len(rest), wanted))


def explain_truncation(held: int, missing: int) -> str:
    before = f", {missing:,} before its end" if missing else ""
    return f"the file is truncated {held:,} bytes into this record{before}."


def last_good(record: int) -> str:
    return f"The last good record is {record - 1}." if record else "No record before it is whole."


def find_frames(content: memoryview, first_record: int, first_byte: int, likely_offsets: Array) -> Frames:
    """The whole records at the start of `content`, up to the first with a damaged length."""
    nearby = likely_offsets[: likely_offsets.searchsorted(first_byte + len(content))]
    known, limit, walked = _confirmed_ends(content, nearby - first_byte), len(content) - FOOTER_BYTES, []
    start = int(known[-1]) + FRAME_BYTES if len(known) else HEADER_BYTES
    while start <= limit and (end := start + _read_length(content, start - HEADER_BYTES)[0]) <= limit:
        walked.append(end)
        start = end + FRAME_BYTES

    ends = np.concatenate([known, np.array(walked, np.int64)])
    starts = np.concatenate([[0], ends + FOOTER_BYTES])[:-1] + HEADER_BYTES
    lengths, which = np.unique(ends - starts, return_inverse=True)
    length_crcs = np.array([crc32c(struct.pack("<Q", length)) for length in lengths.tolist()], np.uint32)
    damaged = np.flatnonzero(stored_crcs(content, starts - 4) != length_crcs[which])
    starts, ends = (starts[: damaged[0]], ends[: damaged[0]]) if len(damaged) else (starts, ends)
    return Frames(content, first_record, first_byte, starts, ends, _check_messages(content, starts, ends))


def _confirmed_ends(content: memoryview, offsets: Array) -> Array:
    """Where the first messages end, for as long as each record's own length leads to the next of `offsets`."""
    offsets = offsets.clip(0, max(0, len(content) - 8)) if len(content) >= FRAME_BYTES else offsets[:0]
    ends = offsets + HEADER_BYTES + np.minimum(words_of(content, "<u8")[offsets], len(content)).astype(np.int64)
    is_right = (offsets == np.concatenate([[0], ends + FOOTER_BYTES])[:-1]) & (ends + FOOTER_BYTES <= len(content))
    return ends[np.logical_and.accumulate(is_right)]


def _check_messages(content: memoryview, starts: Array, ends: Array) -> Array:
    """Whether each message matches its CRC.

    A CRC's register is 0 after a message and its own complement. So with each stored CRC complemented, and each header
    replaced by bytes that start the register anew, one pass over the buffer ends at 0 if all are right. One wrong
    record always shows, and several hide each other as rarely as one CRC is right by chance.
    """
    stored = stored_crcs(content, ends)
    if len(ends):
        all_footers, all_headers = words_of(content, "<u4"), words_of(content, f"V{HEADER_BYTES}")
        footers, headers = all_footers[ends], all_headers[starts - HEADER_BYTES]
        all_footers[ends], all_headers[starts - HEADER_BYTES] = ~stored, np.void(_RESTART_CRC)
        crc = crc32c(content[starts[0] : ends[-1] + FOOTER_BYTES])
        all_footers[ends], all_headers[starts - HEADER_BYTES] = footers, headers
        if crc == 0xFFFFFFFF:  # the result is the complement
            return np.ones(len(ends), bool)
    found = [crc32c(content[start:end]) for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    return np.array(found, np.uint32) == stored


def sound_length(content: bytes | memoryview) -> int | None:
    """That of the message whose header starts `content`, if the header is whole and matches its CRC."""
    is_sound = len(content) >= HEADER_BYTES and stored_crcs(content, np.array([8]))[0] == crc32c(content[:8])
    return _read_length(content)[0] if is_sound else None


def stored_crcs(content: bytes | memoryview, positions: Array) -> Array:
    """The CRCs stored at `positions`, with TFRecord's masking undone."""
    rotated = words_of(content, "<u4")[positions] - np.uint32(0xA282EAD8)
    return rotated << 15 | rotated >> 17


def words_of(content: bytes | memoryview, dtype: str) -> Array:
    """The word at each byte of `content`."""
    return np.ndarray(max(0, len(content) - np.dtype(dtype).itemsize + 1), dtype, content, strides=(1,))
