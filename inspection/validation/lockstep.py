"""Reads the wire format of many `tf.train.Example`s at once, with one position in each."""

from dataclasses import dataclass

import numpy as np

from shardwright.inspection.validation.wire import OVERLONG_VARINT, Wire, count_marks, join_varints
from shardwright.records.dtypes import KIND_FIELDS, Array, ListKind
from shardwright.records.reading.frames import words_of
from shardwright.records.schema import MAX_RANK

# Past so many steps, the long lists of strings in fewer than so many records are cheaper through protobuf.
_ALWAYS_STEPS, _FEWEST_WORTH_A_STEP = 32, 8


@dataclass(frozen=True)
class Span:
    """A range of bytes in each record. It is empty where the record lacks the key."""

    present: Array
    start: Array
    end: Array


class Lockstep(Wire):
    """A record that breaks an expectation loses its mark in `sound`."""

    def __init__(self, content: bytes | memoryview, starts: Array, ends: Array) -> None:
        super().__init__(content)
        self._ends = ends
        self.sound = np.ones(len(starts), bool)
        self.position = self.only_field(Span(self.sound.copy(), starts, ends), 1).start

    def require(self, condition: Array, where: Array) -> None:
        self.sound &= condition | ~where

    def span(self, present: Array, start: Array, end: Array) -> Span:
        usable = present & self.sound
        return Span(present, start, end) if usable.all() else Span(present, start * usable, end * usable)

    def only_field(self, span: Span, number: int) -> Span:
        lengths = span.end - span.start - 2
        if lengths.max(initial=0) < 0x80 and len(self.content) > 2:  # the usual case: each header is two known bytes
            headers = words_of(self.content, "<u2")[np.minimum(span.start, len(self.content) - 2)]
            self.require(headers == (lengths << 8 | number << 3 | 2), span.present)
            return self.span(span.present, span.start + 2, span.end)
        matches, start, end = self.field(span.start, number)
        self.require(matches & (end == span.end), span.present)
        return self.span(span.present, start, end)

    def packed(self, span: Span, number: int = 1) -> Span:
        """As `only_field`, for a field that is left out when it is empty."""
        return self.only_field(Span(span.end > span.start, span.start, span.end), number)

    def entry(self, key: str, kind: ListKind) -> Span:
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
        return self.only_field(self.only_field(Span(present, key_end, end), 2), KIND_FIELDS[kind])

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
        content, bounds = self.bytes_of(self._whole_varints(span))
        is_last = content < 0x80
        if np.diff(bounds).max(initial=0) > len(OVERLONG_VARINT) and OVERLONG_VARINT in is_last.tobytes():
            return self.all_integers(span, signed=True)[1]
        return count_marks(is_last, bounds)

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
        content, bounds = self.bytes_of(self._whole_varints(span))
        is_last = content < 0x80
        lasts, counts = np.flatnonzero(is_last), count_marks(is_last, bounds)
        widths = np.diff(lasts, prepend=-1)
        too_wide = np.flatnonzero(widths > (10 if signed else 9))
        self.sound[np.searchsorted(np.cumsum(counts), too_wide, side="right")] = False
        return join_varints(content, lasts, widths, 9), counts

    def bytes_of(self, span: Span) -> tuple[Array, Array]:
        return self.gather(span.start, span.end)

    def _whole_varints(self, span: Span) -> Span:
        self.require(self.byte(span.end - 1) < 0x80, span.end > span.start)
        return self.span(span.end > span.start, span.start, span.end)

    def _has_text(self, positions: Array, text: bytes) -> Array:
        """Compared in the widest words that fit, the last of which may overlap the one before."""
        width = min(8, 1 << len(text).bit_length() - 1)
        words, matches = words_of(self.content, f"<u{width}"), np.ones(len(positions), bool)
        for start in {*range(0, len(text) - width, width), len(text) - width}:
            matches &= words[start:][positions] == int.from_bytes(text[start : start + width], "little")
        return matches
