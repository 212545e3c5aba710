"""How far a feature has moved between two versions, from 0 (not at all) to 1 (nothing in common)."""

from collections.abc import Iterator
from dataclasses import dataclass

from shardwright.records.manifest import Manifest
from shardwright.records.statistics import Distribution, FeatureStatistics, merge_statistics


@dataclass(frozen=True)
class Drift:
    feature: str
    of: str  # `presence`, `classes`, `values` or `sizes`
    distance: float
    detail: str


def find_drifts(old: Manifest, new: Manifest) -> Iterator[Drift]:
    """Of the features that both have, over all splits."""
    before, after = (merge_statistics(one.statistics.values()) for one in (old, new))
    for name in (name for name in after if name in before):
        was, now = before[name].present / max(1, old.counts.written), after[name].present / max(1, new.counts.written)
        if was != now:
            yield Drift(
                name, "presence", round(abs(now - was), 4), f"{was:.1%} of the records had it, and {now:.1%} do"
            )
        if None not in (before[name].classes, after[name].classes) and (before[name].classes or after[name].classes):
            yield _of_classes(name, before[name], after[name], old.class_names(name) | new.class_names(name))
        for kind in ("values", "sizes"):
            first, second = getattr(before[name], kind), getattr(after[name], kind)
            if first and second:
                yield Drift(name, kind, round(first.distance(second), 4), _describe(first, second))


def _of_classes(name: str, before: FeatureStatistics, after: FeatureStatistics, names: dict[int, str]) -> Drift:
    """The share of all labels that would have to change class."""
    old, new = before.class_shares, after.class_shares
    moves = {number: abs(new.get(number, 0) - old.get(number, 0)) for number in old | new}
    most = max(moves, key=moves.__getitem__)
    detail = f"{names.get(most, most)} went from {old.get(most, 0):.1%} to {new.get(most, 0):.1%}"
    return Drift(name, "classes", round(sum(moves.values()) / 2, 4) if old and new else 1, detail)


def _describe(old: Distribution, new: Distribution) -> str:
    detail = f"the median went from {old.median:.4g} to {new.median:.4g}"
    if old.not_finite != new.not_finite:
        detail += f", and NaNs and infinities from {old.not_finite:.1%} to {new.not_finite:.1%}"
    return detail
