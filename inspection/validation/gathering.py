"""Takes a shard's statistics from what validation has found in it anyway, and from a sample of its records."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from shardwright.inspection.validation.sampling import GOLDEN, BoxSample, FeatureSample
from shardwright.inspection.validation.screen import Screening
from shardwright.records.decoding import Decoder
from shardwright.records.dtypes import Array
from shardwright.records.reading.frames import Frames
from shardwright.records.schema import Feature, Schema
from shardwright.records.statistics import FeatureStatistics, Statistics

_SAMPLE_BYTES, _LEAST_SAMPLE = 8 << 20, 4


@dataclass
class _Feature:
    present: int = 0
    largest_shape: list[int] | None = None
    classes: Counter[int] = field(default_factory=Counter)
    not_finite: int = 0
    sample: FeatureSample = field(default_factory=FeatureSample)

    def note(self, records: int, shape: list[int]) -> None:
        self.present += records
        known = shape if self.largest_shape is None else self.largest_shape
        self.largest_shape = list(map(max, zip_longest(known, shape, fillvalue=1)))

    def count(self, ids: Array) -> None:
        distinct, counts = np.unique(ids, return_counts=True)
        self.classes.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


class Gatherer:
    """Counts, shapes, NaNs and classes are of every record. The sample has one record from somewhere in each stride."""

    def __init__(
        self, schema: Schema, class_features: Collection[str], records: int, size: int, sample: int, has_boxes: bool
    ) -> None:
        self._schema, self._class_features = schema, class_features
        self._features = {name: _Feature() for name in schema.features}
        self._decode, self._boxes = Decoder(schema), BoxSample() if has_boxes else None
        affordable = max(_LEAST_SAMPLE, _SAMPLE_BYTES * records // max(1, size))
        self._stride = max(1, -(-records // min(sample, affordable)))

    def add(self, frames: Frames, screening: Screening) -> None:
        """Only for records that are all sound."""
        are_lists = all(self._schema.features[name].encoding == "list" for name in self._class_features)
        screened = screening.passed & are_lists
        for name, own in self._features.items():
            span, (sizes, ranks) = screening.lists[name], screening.shapes[name]
            if (counted := screened & span.present).any():
                rank = int(ranks.max(initial=0, where=counted))
                own.note(
                    int(counted.sum()), [int(sizes[:, axis].max(initial=0, where=counted)) for axis in range(rank)]
                )
                if name in self._class_features:
                    ids, counts = screening.scan.all_integers(screening.scan.packed(span), signed=True)
                    own.count(ids[np.repeat(counted, counts)])
                elif (feature := self._schema.features[name]).type.can_be_nan:
                    own.not_finite += _count_not_finite(_all_floats(screening, name, feature, counted))
        for position in np.flatnonzero(~screened).tolist():
            for name, values in self._decode(frames.message(position)).items():
                self._features[name].note(1, list(values.shape))
                if name in self._class_features:
                    self._features[name].count(values)
                elif self._schema.features[name].type.can_be_nan:
                    self._features[name].not_finite += _count_not_finite(values)
        first, stride = frames.first_record, self._stride
        strides = np.arange(first // stride, (first + len(screened)) // stride + 1)
        chosen = strides * stride + (strides * GOLDEN % 1 * stride).astype(np.int64) - first  # data can be periodic
        for position in chosen[(chosen >= 0) & (chosen < len(screened))].tolist():
            for name, values in self._decode(frames.message(position)).items():
                self._features[name].sample.add(values)
                if name == "bbox" and self._boxes:
                    self._boxes.add(values)

    def finish(self) -> Statistics:
        statistics = {name: self._statistics_of(name, own) for name, own in self._features.items()}
        return statistics | ({"bbox": self._boxes.add_to(statistics["bbox"])} if self._boxes else {})

    def _statistics_of(self, name: str, own: _Feature) -> FeatureStatistics:
        found = own.sample.statistics(own.present, has_fixed_shape=self._schema.features[name].fixed_shape is not None)
        found.largest_shape, found.not_finite = own.largest_shape or [], own.not_finite
        if name in self._class_features:
            found.classes, found.values = dict(sorted(own.classes.items())), None
        return found


def _all_floats(screening: Screening, name: str, feature: Feature, chosen: Array) -> Array:
    """In every encoding, a feature's list ends with its values."""
    dtype = np.dtype("<f4") if feature.encoding == "list" else feature.type.numpy
    ends, sizes = screening.lists[name].end[chosen], screening.shapes[name][0][chosen]
    return screening.scan.gather(ends - sizes.prod(axis=1) * dtype.itemsize, ends)[0].view(dtype)


def _count_not_finite(values: Array) -> int:
    with np.errstate(invalid="ignore"):
        return values.size - int(np.count_nonzero(np.isfinite(values)))
