"""What the encoding of some work has found. Tallies merge to the same result in any order."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from shardwright.records.dtypes import Array
from shardwright.records.encoding.column import Column
from shardwright.records.manifest import InputFile
from shardwright.transforms.columns.batch import Batch
from shardwright.transforms.detection.findings import ImageFindings
from shardwright.transforms.packed import Packed
from shardwright.transforms.plan import Plan
from shardwright.transforms.shuffle.spill import Spilled
from shardwright.transforms.steps.rejects import Rejects


@dataclass
class Tally:
    read: int = 0
    filtered: int = 0
    files: Packed[InputFile] = field(default_factory=Packed)  # those that only reading names
    given_splits: set[tuple[str, str]] = field(default_factory=set)  # input and split
    classes: set[tuple[str, str, int]] = field(default_factory=set)  # feature, split and id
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

    def note_batch(self, batch: Batch) -> None:
        self.read += len(batch)
        self.filtered += batch.filtered
        self.files.extend(batch.files)
        self.columns |= batch.column_names
        if batch.split and not batch.images:
            self.given_splits.update((origin.file, batch.split) for origin in batch.origins)
        if batch.images:
            self.images.merge(batch.images.findings)

    def note_columns(self, columns: dict[str, Column], plan: Plan, split_names: list[str], splits: Array) -> None:
        """Of the records that are kept. `splits` has a position in `split_names` for each."""
        for name in plan.schema.features:
            column = columns[name]
            if len(column.rows):
                self.present[name] += len(column.rows)
                self.note_shape(name, [int(column.shapes[:, axis].max()) for axis in range(column.ranks.max())])
        for name in plan.class_features:
            of_values = np.repeat(splits[columns[name].rows], columns[name].counts)
            for split, split_name in enumerate(split_names):
                ids = np.unique(columns[name].values[of_values == split]).tolist()
                self.classes.update((name, split_name, number) for number in ids)

    def note_shape(self, feature: str, shape: list[int]) -> None:
        known = self.largest_shapes.get(feature, shape)
        self.largest_shapes[feature] = [max(pair) for pair in zip_longest(known, shape, fillvalue=1)]

    def merge(self, other: "Tally") -> "Tally":
        self.read += other.read
        self.filtered += other.filtered
        self.files.extend(other.files)
        self.given_splits |= other.given_splits
        self.classes |= other.classes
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
