"""Takes a shard's statistics and fingerprints while validation reads it."""

import functools
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from shardwright.inspection.validation.record import RecordChecks
from shardwright.inspection.validation.sampling import GOLDEN, BoxSample, FeatureSample
from shardwright.inspection.validation.stored_values import numbers_in_blocks, values_at
from shardwright.inspection.wire.fields import products_of
from shardwright.inspection.wire.table import Lists
from shardwright.records.dtypes import Array
from shardwright.records.fingerprints import fingerprint_each
from shardwright.records.reading.frames import Frames
from shardwright.records.schema import Feature, Schema
from shardwright.records.statistics import Statistics
from shardwright.records.types import Boxes

_SAMPLE_BYTES, _LEAST_SAMPLE = 8 << 20, 4


@dataclass
class _Feature:
    present: int = 0
    largest_shape: list[int] = field(default_factory=list)
    classes: Counter[int] = field(default_factory=Counter)
    not_finite: int = 0
    sample: FeatureSample = field(default_factory=FeatureSample)


class Gatherer:
    """Counts, shapes, NaNs and classes are of every record. The sample has one record from somewhere in each stride."""

    def __init__(self, schema: Schema, class_features: Collection[str], records: int, size: int, sample: int) -> None:
        self._schema, self._class_features = schema, class_features
        self._features = {name: _Feature() for name in schema.features}
        self._boxes = {name: BoxSample() for name, kind in schema.types.items() if isinstance(kind, Boxes)}
        affordable = max(_LEAST_SAMPLE, _SAMPLE_BYTES * records // max(1, size))
        self._stride = max(1, -(-records // min(sample, affordable)))
        self.fingerprints = [np.zeros(0, np.uint64)]

    def add(self, frames: Frames, checks: RecordChecks) -> None:
        """Only for records that are all sound."""
        self.fingerprints.append(fingerprint_each(frames.views()))
        first, stride, records = frames.first_record, self._stride, len(checks.table)
        strides = np.arange(first // stride, (first + records) // stride + 1)
        chosen = strides * stride + (strides * GOLDEN % 1 * stride).astype(np.int64) - first  # data can be periodic
        is_chosen = checks.table.marks(chosen[(chosen >= 0) & (chosen < records)])
        for name, own in self._features.items():
            feature, (lists, of_lists), shapes = self._schema.features[name], checks.found[name], checks.shapes[name]
            if not len(shapes):
                continue
            largest = [int(sizes.max()) for sizes in shapes.T]
            pairs = zip_longest(own.largest_shape if own.present else largest, largest, fillvalue=1)
            own.largest_shape, own.present = list(map(max, pairs)), own.present + len(shapes)
            counts = products_of(of_lists).astype(np.int64)
            self._count(name, feature, lists, counts)
            holders = checks.table.feature_list(feature.keys.values).holders if feature.sequence else lists.rows
            if len(sizes := products_of(shapes[is_chosen[holders]]).astype(np.int64)):
                entries = np.flatnonzero(is_chosen[lists.rows])
                self._sample(name, feature, lists.take(entries), counts[entries], sizes)

    def _count(self, name: str, feature: Feature, lists: Lists, counts: Array) -> None:
        own = self._features[name]
        if name in self._class_features and feature.meaning and feature.meaning.is_encoded:
            for content in lists.strings():
                own.classes.update(feature.meaning.class_counts(content.as_py()))
        elif name in self._class_features:
            for numbers in numbers_in_blocks(lists, counts, feature):
                ids, times = np.unique(numbers, return_counts=True)
                own.classes.update(dict(zip(ids.tolist(), times.tolist(), strict=True)))
        elif feature.type.can_be_nan:
            with np.errstate(invalid="ignore"):
                for numbers in numbers_in_blocks(lists, counts, feature):
                    own.not_finite += len(numbers) - int(np.count_nonzero(np.isfinite(numbers)))

    def _sample(self, name: str, feature: Feature, lists: Lists, counts: Array, sizes: Array) -> None:
        """`counts` is of the values in each list, and `sizes` of those in each record."""
        found = functools.partial(values_at, lists, counts, feature)
        self._features[name].sample.add(sizes, found)
        if name in self._boxes:
            for corners in np.split(found(np.arange(sizes.sum())), sizes.cumsum()[:-1]):
                self._boxes[name].add(corners.reshape(-1, 4))

    def finish(self) -> Statistics:
        statistics = {}
        for name, own in self._features.items():
            has_fixed_shape = self._schema.features[name].fixed_shape is not None
            statistics[name] = found = own.sample.statistics(own.present, has_fixed_shape=has_fixed_shape)
            found.largest_shape, found.not_finite = own.largest_shape, own.not_finite
            if name in self._class_features:
                found.classes, found.values = dict(sorted(own.classes.items())), None
        for name, boxes in self._boxes.items():
            boxes.add_to(statistics[name])
        return statistics
