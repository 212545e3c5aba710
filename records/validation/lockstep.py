"""Reads the wire format of many `tf.train.Example`s at once, with one position in each."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardwright.records.dtypes import Array
from shardwright.records.schema import MAX_RANK

_KIND_FIELDS = {"bytes_list": 1, "float_list": 2, "int64_list": 3}
# Past so many steps, the long lists of strings in fewer than so many records are cheaper through protobuf.
_ALWAYS_STEPS, _FEWEST_WORTH_A_STEP = 32, 8
_OVERLONG_VARINT = bytes(10)  # that many bytes in a row that end no number


@dataclass(frozen=True)
class Span:
    """A range of bytes in each record. It is empty where the record lacks the key."""

    present: Array
    start: Array
    end: Array


class Lockstep:
    """A record that breaks an expectation loses its mark in `sound`."""

    def __init__(self, content: bytes | memoryview, starts: Array, ends: Array) -> None:
        self._content, self._bytes, self._ends = content, np.frombuffer(content, np.uint8), ends
        self.sound = np.ones(len(starts), bool)
        self.position = self.only_field(Span(self.sound.copy(), starts, ends), 1).start

    def require(self, condition: Array, where: Array) -> None:
        self.sound &= condition | ~where

    def span(self, present: Array, start: Array, end: Array) -> Span:
        usable = present & self.sound
        return Span(present, start, end) if usable.all() else Span(present, start * usable, end * usable)

    def byte(self, positions: Array) -> Array:
        return self._bytes.take(positions, mode="clip")

    def varint(self, positions: Array) -> tuple[Array, Array, Array]:
        """Whether each is a varint of up to 28 bits, its value, and the position after it."""
        byte = self.byte(positions)
        value, continues, after = (byte & 0x7F).astype(np.int64), byte > 0x7F, positions + 1
        for shift in (7, 14, 21):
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

    def only_field(self, span: Span, number: int) -> Span:
        lengths = span.end - span.start - 2
        if lengths.max(initial=0) < 0x80 and len(self._content) > 2:  # the usual case: each header is two known bytes
            headers = self._words(2)[np.minimum(span.start, len(self._content) - 2)]
            self.require(headers == (lengths << 8 | number << 3 | 2), span.present)
            return self.span(span.present, span.start + 2, span.end)
        matches, start, end = self.field(span.start, number)
        self.require(matches & (end == span.end), span.present)
        return self.span(span.present, start, end)

    def packed(self, span: Span, number: int = 1) -> Span:
        """As `only_field`, for a field that is left out when it is empty."""
        return self.only_field(Span(span.end > span.start, span.start, span.end), number)

    def entry(self, key: str, kind: str) -> Span:
        """Steps over the map entry of `key` in the records where it comes next, and returns its list."""
        name = key.encode()
        is_entry, start, end = self.field(self.position, 1)
        if len(name) < 0x80:
            key_start, text = start, bytes([1 << 3 | 2, len(name)]) + name
        else:
            is_key, key_start, key_end = self.field(start, 1)
            is_entry, text = is_entry & is_key & (key_end - key_start == len(name)), name
        key_end = key_start + len(text)
        present = is_entry & (end <= self._ends) & (key_end <= end)
        if present.any():
            present &= self._has_text(key_start * present, text)
        self.position = np.where(present, end, self.position)
        return self.only_field(self.only_field(Span(present, key_end, end), 2), _KIND_FIELDS[kind])

    def count_strings(self, span: Span, number: int) -> Array:
        counts = np.zeros(len(span.start), np.int64)
        active = np.flatnonzero(span.end > span.start)
        position, steps = span.start[active], 0
        while len(active) >= (1 if steps < _ALWAYS_STEPS else _FEWEST_WORTH_A_STEP):
            matches, _, position = self.field(position, number)
            remaining = span.end[active] - position
            self.sound[active[~matches | (remaining < 0)]] = False
            counts[active] += 1
            active, position, steps = active[remaining > 0], position[remaining > 0], steps + 1
        self.sound[active] = False
        return counts

    def count_integers(self, span: Span) -> Array:
        content, bounds = self.gather(self._whole_varints(span))
        is_last = content < 0x80
        if np.diff(bounds).max(initial=0) > len(_OVERLONG_VARINT) and _OVERLONG_VARINT in is_last.tobytes():
            return self.all_integers(span, signed=True)[1]
        return _sums(is_last, bounds)

    def integers(self, span: Span, width: int | None) -> tuple[Array, Array]:
        """Each record's first `width` non-negative varints, padded with 1, and how many it has."""
        if width and (span.end - span.start == width).all():  # the usual shape: sizes of one byte each
            columns = [self.byte(span.start + axis) for axis in range(width)]
            if all((column < 0x80).all() for column in columns):
                return np.array(columns, np.int64).T, np.full(len(span.start), width)
        numbers, counts = self.all_integers(span)
        width = min(MAX_RANK, int(counts.max(initial=0))) if width is None else width
        self.sound &= counts <= width
        first, axes = np.cumsum(counts) - counts, np.arange(width)
        own = np.append(numbers, 0).take(first[:, None] + axes, mode="clip")
        return np.where(axes < counts[:, None], own, 1), counts

    def all_integers(self, span: Span, *, signed: bool = False) -> tuple[Array, Array]:
        """The varints' lower 63 bits end to end, and each record's count. Unless `signed`, none may be negative."""
        content, bounds = self.gather(self._whole_varints(span))
        is_last = content < 0x80
        lasts, counts = np.flatnonzero(is_last), _sums(is_last, bounds)
        widths = np.diff(lasts, prepend=-1)
        too_wide = np.flatnonzero(widths > (10 if signed else 9))
        self.sound[np.searchsorted(np.cumsum(counts), too_wide, side="right")] = False
        numbers, firsts = np.zeros(len(lasts), np.int64), lasts - widths + 1
        for byte in range(min(9, int(widths.max(initial=0)))):
            digits = content.take(firsts + byte, mode="clip") & 0x7F
            numbers |= (digits * (byte < widths)).astype(np.int64) << 7 * byte
        return numbers, counts

    def gather(self, span: Span) -> tuple[Array, Array]:
        """The spans' bytes end to end, and where each starts."""
        # As an Arrow array, every other string is a span and the rest are the gaps between them.
        cuts = np.maximum.accumulate(np.column_stack([span.start, span.end]).ravel())
        buffers = [None, pa.py_buffer(cuts), pa.py_buffer(self._content)]
        spans = pa.Array.from_buffers(pa.large_binary(), len(cuts) - 1, buffers).take(np.arange(0, len(cuts), 2))
        bounds = np.frombuffer(spans.buffers()[1], np.int64, len(spans) + 1)
        return np.frombuffer(spans.buffers()[2], np.uint8, bounds[-1]), bounds

    def _whole_varints(self, span: Span) -> Span:
        self.require(self.byte(span.end - 1) < 0x80, span.end > span.start)
        return self.span(span.end > span.start, span.start, span.end)

    def _words(self, width: int) -> Array:
        """The little-endian word at each byte."""
        return np.ndarray(len(self._content) - width + 1, f"<u{width}", self._content, 0, (1,))

    def _has_text(self, positions: Array, text: bytes) -> Array:
        """Compared in the widest words that fit, the last of which may overlap the one before."""
        width = min(8, 1 << len(text).bit_length() - 1)
        words, matches = self._words(width), np.ones(len(positions), bool)
        for start in {*range(0, len(text) - width, width), len(text) - width}:
            matches &= words[start:][positions] == int.from_bytes(text[start : start + width], "little")
        return matches


def _sums(marks: Array, bounds: Array) -> Array:
    """How many marks lie between each bound and the next. Counted 64 at a time, as the bits of a word."""
    words = np.zeros(len(marks) // 64 + 1, "<u8")
    packed = np.packbits(marks, bitorder="little")
    words.view(np.uint8)[: len(packed)] = packed
    before = np.concatenate([[0], np.cumsum(np.bitwise_count(words), dtype=np.int64)])
    word, below = bounds >> 6, (np.uint64(1) << (bounds & 63).astype(np.uint64)) - np.uint64(1)
    return np.diff(before[word] + np.bitwise_count(words[word] & below))
