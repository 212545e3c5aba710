"""Takes a shard's statistics from what validation has found in it anyway, and from a sample of its records."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from shardwright.records.decoding import decode_record
from shardwright.records.dtypes import Array
from shardwright.records.schema import Schema
from shardwright.records.statistics import Distribution, FeatureStatistics, Statistics
from shardwright.records.validation.frames import Frames
from shardwright.records.validation.screen import Screening

_SAMPLE_BYTES, _LEAST_SAMPLE = 8 << 20, 4
_VALUES_A_RECORD = 256
_GOLDEN = 0.6180339887


@dataclass
class _Feature:
    present: int = 0
    largest_shape: list[int] | None = None
    classes: Counter[int] = field(default_factory=Counter)
    sample: list[Array] = field(default_factory=list)

    def note(self, records: int, shape: list[int]) -> None:
        self.present += records
        known = shape if self.largest_shape is None else self.largest_shape
        self.largest_shape = list(map(max, zip_longest(known, shape, fillvalue=1)))

    def count(self, ids: Array) -> None:
        distinct, counts = np.unique(ids, return_counts=True)
        self.classes.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


class Gatherer:
    """Counts, shapes and classes are of every record. The sample has one record from somewhere in each stride."""

    def __init__(self, schema: Schema, class_features: Collection[str], records: int, size: int, sample: int) -> None:
        self._schema, self._class_features = schema, class_features
        self._features = {name: _Feature() for name in schema.features}
        self._sizes: dict[str, list[int]] = {name: [] for name in schema.features}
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
        for position in np.flatnonzero(~screened).tolist():
            for name, values in decode_record(frames.message(position), self._schema).items():
                self._features[name].note(1, list(values.shape))
                if name in self._class_features:
                    self._features[name].count(values)
        first, stride = frames.first_record, self._stride
        strides = np.arange(first // stride, (first + len(screened)) // stride + 1)
        chosen = strides * stride + (strides * _GOLDEN % 1 * stride).astype(np.int64) - first  # data can be periodic
        for position in chosen[(chosen >= 0) & (chosen < len(screened))].tolist():
            for name, values in decode_record(frames.message(position), self._schema).items():
                self._sizes[name].append(values.size)
                self._features[name].sample.append(_some_numbers(values.reshape(-1)))

    def finish(self) -> Statistics:
        return {name: self._statistics_of(name, own) for name, own in self._features.items()}

    def _statistics_of(self, name: str, own: _Feature) -> FeatureStatistics:
        has_classes, sizes = name in self._class_features, np.array(self._sizes[name], np.float64)
        with np.errstate(invalid="ignore"):
            sample = np.concatenate(own.sample, dtype=np.float64) if own.sample else sizes
        return FeatureStatistics(
            present=own.present,
            largest_shape=own.largest_shape or [],
            classes=dict(sorted(own.classes.items())) if has_classes else None,
            values=None if has_classes else Distribution.of(sample, own.present * sizes.sum() / max(1, len(sizes))),
            sizes=None if self._schema.features[name].fixed_shape is not None else Distribution.of(sizes, own.present),
        )


def _some_numbers(values: Array) -> Array:
    if len(values) > _VALUES_A_RECORD:  # by the golden ratio, since a stride could fall on one channel or column alone
        values = values[(np.arange(_VALUES_A_RECORD) * _GOLDEN % 1 * len(values)).astype(np.int64)]
    if values.dtype == object:
        return np.fromiter(map(len, values), np.int64)
    return (
        np.abs(values)
        if values.dtype.kind == "c"
        else values.astype(np.float32)
        if values.dtype.kind == "V"
        else values.copy()
    )
