"""Steps through the fields of many messages at once, in whatever order they come."""

from collections import Counter

import numpy as np

from shardwright.inspection.validation.wire import Wire
from shardwright.records.dtypes import Array

_FEWEST_WORTH_A_STEP = 24  # messages; for fewer, NumPy's cost for each call is more than a plain loop's


class Fields(Wire):
    def optional(self, positions: Array, limits: Array, number: int) -> tuple[Array, Array, Array]:
        """As `field`, within the limits. Where the field is not there, the range is empty and at the position."""
        is_there, starts, ends = self.field(positions, number)
        is_there &= ends <= limits
        if is_there.all():
            return is_there, starts, ends
        return is_there, np.where(is_there, starts, positions), np.where(is_there, ends, positions)

    def repeated(self, starts: Array, ends: Array, number: int = 1) -> tuple[Array, Array, Array, Array]:
        """Whether each range holds that field alone, how often it does, and the ranges of all those, in order."""
        is_sound, counts = np.ones(len(starts), bool), np.zeros(len(starts), np.int64)
        active = np.flatnonzero(ends > starts)
        positions, limits, steps = starts[active], ends[active], []
        while len(active) >= _FEWEST_WORTH_A_STEP:
            is_there, start, positions = self.optional(positions, limits, number)
            if not is_there.all():
                is_sound[active[~is_there]] = False
                active, start, positions, limits = (one[is_there] for one in (active, start, positions, limits))
            steps.append((active, start, positions))
            counts[active] = len(steps)
            if not (has_more := positions < limits).all():
                active, positions, limits = active[has_more], positions[has_more], limits[has_more]
        rests = {}
        for owner, position, limit in zip(active.tolist(), positions.tolist(), limits.tolist(), strict=True):
            rests[owner] = rest = self._walk(position, limit, number)
            counts[owner] += len(rest) // 2
            is_sound[owner] = bool(rest) and rest[-1] == limit

        firsts, ranges = np.cumsum(counts) - counts, np.empty((2, counts.sum()), np.int64)
        for step, (owners, start, end) in enumerate(steps):
            places = firsts[owners] + step
            ranges[0][places], ranges[1][places] = start, end
        for owner, rest in rests.items():
            ranges[:, firsts[owner] + len(steps) : firsts[owner] + counts[owner]] = rest[::2], rest[1::2]
        return is_sound, counts, ranges[0], ranges[1]

    def _walk(self, position: int, limit: int, number: int) -> list[int]:
        """Each field's start and end, as far as they are sound."""
        content, tag, bounds = self.content, number << 3 | 2, list[int]()
        while position + 2 <= limit and content[position] == tag:
            byte, position = content[position + 1], position + 2
            length, shift = byte & 0x7F, 7
            while byte > 0x7F and position < limit and shift <= 28:
                byte, position = content[position], position + 1
                length, shift = length | (byte & 0x7F) << shift, shift + 7
            if byte > 0x7F or position + length > limit:
                break
            bounds += position, position + length
            position += length
        return bounds


def runs_of(firsts: Array, counts: Array) -> Array:
    """For each first, that many consecutive numbers from it."""
    return np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def as_shapes(sizes: Array, ranks: Array) -> Array:
    """Sizes that are end to end, as one row a shape. Axes past a shape's rank are 1."""
    shapes = np.ones((len(ranks), int(ranks.max(initial=0))), np.int64)
    shapes[np.arange(shapes.shape[1]) < ranks[:, None]] = sizes
    return shapes


def products_of(shapes: Array) -> Array:
    """As floats, which cannot wrap around to a small count."""
    products = np.ones(len(shapes))
    with np.errstate(over="ignore", invalid="ignore"):
        for sizes in shapes.T:
            products *= sizes
    return products


def count_codes(codes: Array) -> Counter[int]:
    """Of small integers."""
    return Counter({code: count for code, count in enumerate(np.bincount(codes).tolist()) if count})
