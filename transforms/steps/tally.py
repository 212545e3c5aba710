"""What the encoding of some work has found. Tallies merge to the same result in any order."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest

from shardwright.transforms.detection.findings import ImageFindings
from shardwright.transforms.shuffle.spill import Spilled
from shardwright.transforms.steps.rejects import Rejects


@dataclass
class Tally:
    read: int = 0
    rejects: Rejects = field(default_factory=Rejects)
    changes: Rejects = field(default_factory=Rejects)
    images: ImageFindings = field(default_factory=ImageFindings)
    splits: dict[str, Spilled] = field(default_factory=dict)
    present: Counter[str] = field(default_factory=Counter)  # by feature, among the records that are kept
    largest_shapes: dict[str, list[int]] = field(default_factory=dict)
    columns: set[str] = field(default_factory=set)  # all that the inputs have

    @property
    def kept(self) -> int:
        return self.read - self.rejects.total

    def note_shape(self, feature: str, shape: list[int]) -> None:
        known = self.largest_shapes.get(feature, shape)
        self.largest_shapes[feature] = [max(pair) for pair in zip_longest(known, shape, fillvalue=1)]

    def merge(self, other: "Tally") -> "Tally":
        self.read += other.read
        self.rejects.merge(other.rejects)
        self.changes.merge(other.changes)
        self.images.merge(other.images)
        for name, spilled in other.splits.items():
            self.splits.setdefault(name, Spilled()).merge(spilled)
        self.present += other.present
        for feature, shape in other.largest_shapes.items():
            self.note_shape(feature, shape)
        self.columns |= other.columns
        return self
