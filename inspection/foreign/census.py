"""What a scan has found. The censuses of files merge, in the files' order."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice, zip_longest

import numpy as np

from shardwright.inspection.foreign.forms import Form
from shardwright.inspection.wire.table import OTHER
from shardwright.records.dtypes import Array
from shardwright.records.errors import counted, first_of
from shardwright.records.reading.problems import Problem

LISTED = 5  # more records than this with one fault are given as one problem
MOST_KEYS = 5000
_MOST_AMOUNTS, _MOST_CLASSES = 8, 100_000


@dataclass
class Group:
    """The records that have one fault."""

    count: int = 0
    first: list[Problem] = field(default_factory=list)

    def add(self, count: int, problems: Iterable[Problem]) -> None:
        """Only those problems are asked for that will be listed."""
        self.first += islice(problems, LISTED - len(self.first))
        self.count += count

    def as_one(self) -> Problem:
        first, *others = self.first
        places = [str(one.record) if one.file == first.file else f"{one.record} of {one.file}" for one in others]
        more = f" The same in {counted(self.count - 1, 'more record')}: {first_of(places, self.count - 1)}"
        return replace(first, message=first.message + more if others else first.message, count=self.count)

    def problems(self) -> list[Problem]:
        return self.first if self.count <= LISTED else [self.as_one()]


@dataclass
class Bounds:
    low: float = math.inf
    high: float = -math.inf

    def __bool__(self) -> bool:
        return self.low <= self.high

    def add(self, values: Array) -> None:
        if len(values):
            self.merge(Bounds(values.min().item(), values.max().item()))

    def merge(self, other: "Bounds") -> None:
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)

    def __str__(self) -> str:
        low, high = (f"{one:,}" if isinstance(one, int) else f"{one:.6g}" for one in (self.low, self.high))
        return low if low == high else f"{low} to {high}"

    @property
    def only(self) -> int | None:
        return int(self.low) if self.low == self.high else None


@dataclass
class KeyCensus:
    records: int = 0
    kinds: Counter[int] = field(default_factory=Counter)  # of records, or of steps
    units: Counter[int] = field(default_factory=Counter)  # as in a Fitting
    amounts: dict[int, Group] | None = field(default_factory=dict)  # while there are few; -1 is for a missing key
    # The rest is only for `inspect`.
    stored_key: str = ""
    lengths: Bounds = field(default_factory=Bounds)  # with 0 for a feature of no kind
    set_lengths: Bounds = field(default_factory=Bounds)
    steps: Bounds = field(default_factory=Bounds)
    sizes: Bounds = field(default_factory=Bounds)  # of the byte strings
    divisor: int = 0  # of those sizes
    is_utf8: bool = True
    values: Bounds = field(default_factory=Bounds)  # that are finite
    not_finite: int = 0
    ranks: Bounds = field(default_factory=Bounds)
    axes: list[Bounds] = field(default_factory=list)

    def group_for(self, amount: int) -> Group:
        if self.amounts is not None and amount not in self.amounts and len(self.amounts) >= _MOST_AMOUNTS:
            self.amounts = None
        return Group() if self.amounts is None else self.amounts.setdefault(amount, Group())

    def add_shapes(self, shapes: Array, ranks: Array) -> None:
        self.ranks.add(ranks)
        rank = int(ranks.max(initial=0))
        self.axes += [Bounds() for _ in range(len(self.axes), rank)]
        for axis in range(rank):
            self.axes[axis].add(shapes[ranks > axis, axis])

    def add_values(self, values: Array) -> None:
        if values.dtype.kind in "cV":  # complex, and bfloat16
            values = np.abs(values) if values.dtype.kind == "c" else values.astype(np.float32)
        if values.dtype.kind == "f" and not (is_finite := np.isfinite(values)).all():
            self.not_finite, values = self.not_finite + int((~is_finite).sum()), values[is_finite]
        self.values.add(values)

    def merge(self, other: "KeyCensus") -> None:
        self.records, self.not_finite = self.records + other.records, self.not_finite + other.not_finite
        self.kinds, self.units = self.kinds + other.kinds, self.units + other.units
        self.divisor, self.is_utf8 = math.gcd(self.divisor, other.divisor), self.is_utf8 and other.is_utf8
        self.stored_key = self.stored_key or other.stored_key
        for name in ("lengths", "set_lengths", "steps", "sizes", "values", "ranks"):
            getattr(self, name).merge(getattr(other, name))
        pairs = zip_longest(self.axes, other.axes, fillvalue=Bounds())
        self.axes = [Bounds(min(ours.low, theirs.low), max(ours.high, theirs.high)) for ours, theirs in pairs]
        self.amounts = None if other.amounts is None else self.amounts
        for amount, group in (other.amounts or {}).items():
            self.group_for(amount).add(group.count, group.first)


@dataclass(frozen=True)
class FileSummary:
    file: str
    records: int  # whose frames are whole, sound or not
    compression: str
    message: str | None
    classes: dict[tuple[str, int], int]  # how often each name occurs with each id; only for `inspect` and `report`


@dataclass
class Census:
    files: list[FileSummary] = field(default_factory=list)
    messages: Counter[int] = field(default_factory=Counter)  # of the sound records, by their type in a Table
    keys: dict[str, KeyCensus] = field(default_factory=dict)
    has_more_keys: bool = False
    new_forms: dict[str, Form] = field(default_factory=dict)  # of the keys that the sample lacked
    damage: dict[tuple[str, ...], Group] = field(default_factory=dict)
    faults: dict[tuple[str, ...], Group] = field(default_factory=dict)
    doubts: dict[tuple[str, ...], Group] = field(default_factory=dict)
    classes: Counter[tuple[str, int]] = field(default_factory=Counter)
    images: Counter[tuple[str, bool]] = field(default_factory=Counter)  # by key, and whether they were decoded

    @property
    def examples(self) -> int:
        return self.messages.total() - self.messages[OTHER]

    def key(self, key: str) -> KeyCensus | None:
        if key not in self.keys and len(self.keys) >= MOST_KEYS:
            self.has_more_keys = True
            return None
        return self.keys.get(key) or self.keys.setdefault(key, KeyCensus())

    def merge(self, other: "Census") -> "Census":
        self.files += other.files
        self.messages += other.messages
        self.images += other.images
        self.has_more_keys |= other.has_more_keys
        self.classes.update(other.classes if len(self.classes) < _MOST_CLASSES else {})
        for key, theirs in other.keys.items():
            if ours := self.key(key):
                ours.merge(theirs)
                if key in other.new_forms:
                    self.new_forms.setdefault(key, other.new_forms[key])
        for name in ("damage", "faults", "doubts"):
            for cause, group in getattr(other, name).items():
                getattr(self, name).setdefault(cause, Group()).add(group.count, group.first)
        return self
