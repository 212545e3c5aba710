"""Protobuf's wire format, read at many positions of one buffer at once."""

import numpy as np
import pyarrow as pa

from shardwright.records.dtypes import Array

OVERLONG_VARINT = bytes(10)  # that many bytes in a row that end no number


class Wire:
    def __init__(self, content: bytes | memoryview) -> None:
        self.content, self._bytes = content, np.frombuffer(content or b"\0", np.uint8)

    def byte(self, positions: Array) -> Array:
        return self._bytes.take(positions, mode="clip")

    def varint(self, positions: Array) -> tuple[Array, Array, Array]:
        """Whether each is a varint of up to 35 bits, its value, and the position after it."""
        byte = self.byte(positions)
        value, continues, after = (byte & 0x7F).astype(np.int64), byte > 0x7F, positions + 1
        for shift in (7, 14, 21, 28):
            if not continues.any():
                break
            byte = self.byte(after) * continues
            value |= (byte & 0x7F).astype(np.int64) << shift
            after, continues = after + continues, byte > 0x7F
        return ~continues, value, after

    def field(self, positions: Array, number: int) -> tuple[Array, Array, Array]:
        """Whether length-delimited field `number` is at each position, and the range of its bytes."""
        is_length, length, start = self.varint(positions + 1)
        return is_length & (self.byte(positions) == (number << 3 | 2)), start, start + length

    def strings(self, starts: Array, ends: Array) -> pa.Array:
        """A copy of each range. They must ascend."""
        if not len(starts):
            return pa.array([], pa.large_binary())
        # As an Arrow array, every other string is a range and the rest are the gaps between them.
        cuts = np.maximum.accumulate(np.column_stack([starts, ends]).ravel())
        buffers = [None, pa.py_buffer(cuts), pa.py_buffer(self.content)]
        return pa.Array.from_buffers(pa.large_binary(), len(cuts) - 1, buffers).take(np.arange(0, len(cuts), 2))

    def gather(self, starts: Array, ends: Array) -> tuple[Array, Array]:
        """The ranges' bytes end to end, and where each starts."""
        strings = self.strings(starts, ends)
        bounds = np.frombuffer(strings.buffers()[1], np.int64, len(strings) + 1)
        return np.frombuffer(strings.buffers()[2] or b"", np.uint8, bounds[-1]), bounds


def join_varints(content: Array, lasts: Array, widths: Array, most_bytes: int) -> Array:
    """The numbers whose last bytes are at `lasts`, as far as their first `most_bytes` go."""
    numbers, firsts = np.zeros(len(lasts), np.int64), lasts - widths + 1
    for byte in range(min(most_bytes, int(widths.max(initial=0)))):
        digits = content.take(firsts + byte, mode="clip") & 0x7F
        numbers |= (digits * (byte < widths)).astype(np.int64) << 7 * byte
    return numbers


def count_marks(marks: Array, bounds: Array) -> Array:
    """How many marks lie between each bound and the next. Counted 64 at a time, as the bits of a word."""
    words = np.zeros(len(marks) // 64 + 1, "<u8")
    packed = np.packbits(marks, bitorder="little")
    words.view(np.uint8)[: len(packed)] = packed
    before = np.concatenate([[0], np.cumsum(np.bitwise_count(words), dtype=np.int64)])
    word, below = bounds >> 6, (np.uint64(1) << (bounds & 63).astype(np.uint64)) - np.uint64(1)
    return np.diff(before[word] + np.bitwise_count(words[word] & below))
