"""What a shard or a split holds of each feature. Statistics merge, so a reused shard is not read for them."""

from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest

import numpy as np
from pydantic import BaseModel, TypeAdapter

from shardwright.records.dtypes import Array

COMMON_VALUES = 12
_POINTS = 64
_MIDDLES = (np.arange(_POINTS) + 0.5) / _POINTS
_MERGED_AT_ONCE = 1024


class Distribution(BaseModel):
    """Estimated from a sample."""

    count: int  # of the values that it stands for
    quantiles: list[float]  # each in the middle of an equal share of the finite ones
    not_finite: float = 0  # the share of NaNs and infinities
    lowest: float | None = None  # in the sample
    highest: float | None = None

    @staticmethod
    def of(sample: Array, count: float) -> "Distribution | None":
        if not len(sample):
            return None
        finite = np.sort(sample[np.isfinite(sample)])
        points = finite[(_MIDDLES * len(finite)).astype(np.int64)].tolist() if len(finite) else []
        ends = {"lowest": float(finite[0]), "highest": float(finite[-1])} if len(finite) else {}
        share = 1 - len(finite) / len(sample)
        return Distribution(count=max(1, round(count)), quantiles=points, not_finite=share, **ends)

    @staticmethod
    def merged(given: Iterable["Distribution | None"]) -> "Distribution | None":
        if len(parts := [part for part in given if part]) < 2:
            return parts[0] if parts else None
        count, points = sum(part.count for part in parts), np.concatenate([part.quantiles for part in parts])
        weights = np.concatenate([np.full(len(one.quantiles), one.count * (1 - one.not_finite)) for one in parts])
        order = np.argsort(points, kind="stable")
        below = np.cumsum(weights[order])
        quantiles = points[order][below.searchsorted(_MIDDLES * below[-1])].tolist() if len(points) else []
        share = sum(part.count * part.not_finite for part in parts) / count
        lowest = min((part.lowest for part in parts if part.lowest is not None), default=None)
        highest = max((part.highest for part in parts if part.highest is not None), default=None)
        return Distribution(count=count, quantiles=quantiles, not_finite=share, lowest=lowest, highest=highest)

    @property
    def median(self) -> float:
        return self.quantiles[len(self.quantiles) // 2] if self.quantiles else float("nan")

    def distance(self, other: "Distribution") -> float:
        """Kolmogorov and Smirnov's: the largest difference in the share of values up to any point. NaN is highest."""
        points = [*self.quantiles, *other.quantiles]
        ours, theirs = (
            np.searchsorted(one.quantiles, points, side="right") * (1 - one.not_finite) / max(1, len(one.quantiles))
            for one in (self, other)
        )
        return float(np.abs(ours - theirs).max(initial=0))


class FeatureStatistics(BaseModel):
    present: int = 0
    largest_shape: list[int] = []  # axis by axis; its length is the highest rank
    classes: dict[int, int] | None = None  # how often each id occurs
    values: Distribution | None = None  # of numbers that are no classes, and the lengths of text in bytes
    sizes: Distribution | None = None  # how many values a record has, where that varies
    not_finite: int = 0  # NaNs and infinities, in all records
    common: dict[str, int] | None = None  # of text that repeats: about how often its commonest values occur
    box_sides: Distribution | None = None  # of `bbox`: the square root of each area
    box_aspects: Distribution | None = None  # width over height
    box_counts: Distribution | None = None  # boxes an image

    @staticmethod
    def merged(parts: list["FeatureStatistics"]) -> "FeatureStatistics":
        classes, common = Counter[int](), Counter[str]()
        for part in parts:
            common.update(part.common or {})
            classes.update(part.classes or {})
        shapes = [part.largest_shape for part in parts if part.present]
        return FeatureStatistics(
            present=sum(part.present for part in parts),
            largest_shape=list(map(max, zip_longest(*shapes, fillvalue=1))),
            classes=dict(sorted(classes.items())) if any(part.classes is not None for part in parts) else None,
            not_finite=sum(part.not_finite for part in parts),
            common=dict(common.most_common(COMMON_VALUES)) or None,
            **{
                kind: Distribution.merged(getattr(part, kind) for part in parts)
                for kind in ("values", "sizes", "box_sides", "box_aspects", "box_counts")
            },
        )

    @property
    def class_shares(self) -> dict[int, float]:
        total = sum((self.classes or {}).values())
        return {number: count / total for number, count in (self.classes or {}).items()}


Statistics = dict[str, FeatureStatistics]  # by feature
STATISTICS = TypeAdapter(Statistics)


def merge_statistics(parts: Iterable[Statistics]) -> Statistics:
    held: dict[str, list[FeatureStatistics]] = {}
    for part in parts:
        for name, own in part.items():
            held.setdefault(name, []).append(own)
            if len(held[name]) > _MERGED_AT_ONCE:
                held[name] = [FeatureStatistics.merged(held[name])]
    return {name: FeatureStatistics.merged(own) for name, own in held.items()}
