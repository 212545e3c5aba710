"""Checks many records at once, by stepping through all of them together with NumPy.

The screen only ever passes a record. One that it does not pass, because it is faulty or just laid out in another way,
goes to `record.check_record`, which has the last word. Protobuf alone would make checking slower than writing.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardwright.records.dtypes import Array
from shardwright.records.schema import MAX_RANK, Feature, Schema

_KIND_FIELDS = {"bytes_list": 1, "float_list": 2, "int64_list": 3}
_FEWEST_WORTH_A_STEP = 16  # below this many records, a long list of strings is cheaper through protobuf


@dataclass(frozen=True)
class _Span:
    """A range of bytes in each record. It is empty where the record lacks the key."""

    present: Array
    start: Array
    end: Array


def screen_records(content: bytes, starts: Array, ends: Array, schema: Schema) -> Array:
    """Marks the messages that are certainly sound."""
    scan = _Scan(content, starts, ends)
    shapes, scalars = {}, {}
    for name, feature in schema.features.items():
        kind = str(feature.type.list_kind) if feature.encoding == "list" else "bytes_list"
        values = scan.entry(feature.keys.values, kind)
        if not feature.optional:
            scan.sound &= values.present
        sizes, ranks = _check_shape(scan, feature, values.present)
        _check_values(scan, feature, values, sizes, ranks)
        shapes[name] = values.present, sizes
        scalars[name] = values
    for dimension in schema.dimensions:
        entry = scalars.get(dimension) or scan.entry(dimension, "int64_list")
        stored, count = scan.integers(scan.packed(entry), 1)
        for name, (present, sizes) in shapes.items():
            for axis, axis_name in schema.features[name].named_axes:
                if axis_name == dimension:
                    scan.require((count == 1) & (stored[:, 0] == sizes[:, axis]), present)
    return scan.sound & (scan.position == ends)


def _check_shape(scan: "_Scan", feature: Feature, present: Array) -> tuple[Array, Array]:
    if feature.keys.shape is None:
        return np.ones((len(present), 0), np.int64), np.zeros(len(present), np.int64)
    entry = scan.entry(feature.keys.shape, "int64_list")
    scan.sound &= entry.present == present
    if feature.shape == "any":
        return scan.integers(scan.packed(entry), None)
    sizes, ranks = scan.integers(scan.packed(entry), len(feature.shape))
    scan.require(ranks == len(feature.shape), present)
    for axis, size in enumerate(feature.shape):
        if isinstance(size, int):
            scan.require(sizes[:, axis] == size, present)
    return sizes, ranks


def _check_values(scan: "_Scan", feature: Feature, values: _Span, sizes: Array, ranks: Array) -> None:
    needed = np.ones(len(ranks))  # as floats, which cannot wrap around to a small count
    with np.errstate(over="ignore", invalid="ignore"):
        for axis in sizes.T:
            needed *= axis
        needed_bytes = needed * feature.type.itemsize
    if feature.encoding == "tensor":
        body = _check_tensor_header(scan, feature, scan.only_field(values, 1), sizes, ranks)
        if feature.type.is_text:
            scan.require(scan.count_strings(body, 8) == needed, values.present)
        else:
            content = scan.packed(body, 4)
            scan.require(content.end - content.start == needed_bytes, values.present)
    elif feature.type.is_text:
        scan.require(scan.count_strings(values, 1) == needed, values.present)
    elif feature.encoding == "raw":
        content = scan.only_field(values, 1)
        scan.require(content.end - content.start == needed_bytes, values.present)
    elif feature.type.list_kind == "float_list":
        content = scan.packed(values)
        scan.require((content.end - content.start) / 4 == needed, values.present)
    else:
        scan.require(scan.count_integers(scan.packed(values)) == needed, values.present)


def _check_tensor_header(scan: "_Scan", feature: Feature, tensor: _Span, sizes: Array, ranks: Array) -> _Span:
    """Checks a TensorProto's dtype and shape, and returns what follows them."""
    present = tensor.present
    scan.require((scan.byte(tensor.start) == 8) & (scan.byte(tensor.start + 1) == feature.type.tensor_code), present)
    is_shape, position, shape_end = scan.field(tensor.start + 2, 2)
    scan.require(is_shape & (shape_end <= tensor.end), present)
    for axis in range(sizes.shape[1]):
        has_axis = present & (axis < ranks)
        is_dimension, start, end = scan.field(position, 2)
        is_number, size, after = scan.varint(start + 1)
        is_stated = is_number & (scan.byte(start) == 8) & (after == end) & (size == sizes[:, axis])
        scan.require(is_dimension & np.where(start == end, sizes[:, axis] == 0, is_stated), has_axis)
        position = np.where(has_axis, end, position)
    scan.require(position == shape_end, present)
    return scan.span(present, shape_end, tensor.end)


class _Scan:
    """A position in each of many Examples. A record that breaks an expectation loses its mark in `sound`."""

    def __init__(self, content: bytes, starts: Array, ends: Array) -> None:
        self._content, self._bytes, self._ends = content, np.frombuffer(content, np.uint8), ends
        self.sound = np.ones(len(starts), bool)
        self.position = self.only_field(_Span(self.sound.copy(), starts, ends), 1).start

    def require(self, condition: Array, where: Array) -> None:
        self.sound &= condition | ~where

    def span(self, present: Array, start: Array, end: Array) -> _Span:
        usable = present & self.sound
        return _Span(present, start * usable, end * usable)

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

    def only_field(self, span: _Span, number: int) -> _Span:
        matches, start, end = self.field(span.start, number)
        self.require(matches & (end == span.end), span.present)
        return self.span(span.present, start, end)

    def packed(self, span: _Span, number: int = 1) -> _Span:
        """As `only_field`, for a field that is left out when it is empty."""
        return self.only_field(_Span(span.end > span.start, span.start, span.end), number)

    def entry(self, key: str, kind: str) -> _Span:
        """Steps over the map entry of `key` in the records where it comes next, and returns its list."""
        name = key.encode()
        is_entry, start, end = self.field(self.position, 1)
        is_key, key_start, key_end = self.field(start, 1)
        present = is_entry & is_key & (end <= self._ends) & (key_end - key_start == len(name)) & (key_end <= end)
        if present.any():
            windows: Array = np.ndarray(len(self._content) - len(name) + 1, f"S{len(name)}", self._content, 0, (1,))
            present &= windows[key_start * present] == name
        self.position = np.where(present, end, self.position)
        return self.only_field(self.only_field(_Span(present, key_end, end), 2), _KIND_FIELDS[kind])

    def count_strings(self, span: _Span, number: int) -> Array:
        counts = np.zeros(len(span.start), np.int64)
        active = np.flatnonzero(span.end > span.start)
        position, steps = span.start[active], 0
        while len(active) >= (1 if steps < 8 else _FEWEST_WORTH_A_STEP):
            matches, _, position = self.field(position, number)
            remaining = span.end[active] - position
            self.sound[active[~matches | (remaining < 0)]] = False
            counts[active] += 1
            active, position, steps = active[remaining > 0], position[remaining > 0], steps + 1
        self.sound[active] = False
        return counts

    def count_integers(self, span: _Span) -> Array:
        return self._find_varints(span)[2]

    def integers(self, span: _Span, width: int | None) -> tuple[Array, Array]:
        """Each record's first `width` non-negative varints, padded with 1, and how many it has."""
        content, lasts, counts = self._find_varints(span)
        firsts = np.concatenate([[0], lasts + 1])[:-1]
        widths = lasts - firsts + 1
        self._fail_owners(widths > 9, counts)
        numbers = np.zeros(len(lasts) + 1, np.int64)
        for byte in range(min(9, int(widths.max(initial=0)))):
            digits = content.take(firsts + byte, mode="clip") & 0x7F
            numbers[:-1] |= (digits * (byte < widths)).astype(np.int64) << 7 * byte
        width = min(MAX_RANK, int(counts.max(initial=0))) if width is None else width
        self.sound &= counts <= width
        first, axes = np.cumsum(counts) - counts, np.arange(width)
        return np.where(axes < counts[:, None], numbers.take(first[:, None] + axes, mode="clip"), 1), counts

    def _find_varints(self, span: _Span) -> tuple[Array, Array, Array]:
        """The spans' bytes end to end, the position of each varint's last byte in them, and the counts by record."""
        self.require(self.byte(span.end - 1) < 0x80, span.end > span.start)
        span = self.span(span.end > span.start, span.start, span.end)
        content, bounds = self._gather(span)
        lasts = np.flatnonzero(content < 0x80)
        counts = np.diff(np.searchsorted(lasts, bounds))
        if len(content) - len(lasts) >= 10:
            self._fail_owners(np.diff(lasts, prepend=-1) > 10, counts)
        return content, lasts, counts

    def _fail_owners(self, is_bad_number: Array, counts: Array) -> None:
        if is_bad_number.any():
            self.sound[np.searchsorted(np.cumsum(counts), np.flatnonzero(is_bad_number), side="right")] = False

    def _gather(self, span: _Span) -> tuple[Array, Array]:
        # As an Arrow array, every other string is a span and the rest are the gaps between them.
        cuts = np.maximum.accumulate(np.column_stack([span.start, span.end]).ravel())
        buffers = [None, pa.py_buffer(cuts), pa.py_buffer(self._content)]
        spans = pa.Array.from_buffers(pa.large_binary(), len(cuts) - 1, buffers).take(np.arange(0, len(cuts), 2))
        bounds = np.frombuffer(spans.buffers()[1], np.int64, len(spans) + 1)
        return np.frombuffer(spans.buffers()[2], np.uint8, bounds[-1]), bounds
