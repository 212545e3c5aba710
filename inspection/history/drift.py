"""How far a feature has moved between two versions, from 0 (not at all) to 1 (nothing in common)."""

from collections.abc import Iterator
from dataclasses import dataclass

from shardwright.records.manifest import Manifest
from shardwright.records.statistics import Distribution, FeatureStatistics, merge_statistics

_NOISE = 0.05  # by which two samples of the same values can differ


@dataclass(frozen=True)
class Drift:
    feature: str
    of: str  # `presence`, `classes`, `values` or `sizes`
    distance: float
    detail: str  # empty if it has moved by too little to show, or by no more than chance


def find_drifts(old: Manifest, new: Manifest) -> Iterator[Drift]:
    """Of the features that both have, over all splits."""
    before, after = (merge_statistics(one.statistics.values()) for one in (old, new))
    for name in (name for name in after if name in before):
        was, now = before[name].present / max(1, old.counts.written), after[name].present / max(1, new.counts.written)
        if was != now:
            detail = _if_shown("{} of the records had it, and {} do", was, now)
            yield Drift(name, "presence", round(abs(now - was), 4), detail)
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
    detail = _if_shown("went from {} to {}", old.get(most, 0), new.get(most, 0))
    detail = detail and f"{names.get(most, most)} {detail}"
    return Drift(name, "classes", round(sum(moves.values()) / 2, 4) if old and new else 1, detail)


def _describe(old: Distribution, new: Distribution) -> str:
    """By the median if that has moved, or else by the nearest percentile that has."""
    pairs = [(f"{was:.4g}", f"{now:.4g}") for was, now in zip(old.quantiles, new.quantiles, strict=False)]
    middle, parts = len(pairs) // 2, []
    if old.distance(new) >= _NOISE and (moved := [at for at, (was, now) in enumerate(pairs) if was != now]):
        at = min(moved, key=lambda at: abs(at - middle))
        point = "the median" if at == middle else f"percentile {round(100 * (at + 0.5) / len(pairs))}"
        parts.append(f"{point} went from {pairs[at][0]} to {pairs[at][1]}")
    parts.append(
        _if_shown(
            f"NaNs and infinities {'from' if parts else 'went from'} {{}} to {{}}", old.not_finite, new.not_finite
        )
    )
    return ", and ".join(filter(None, parts))


def _if_shown(template: str, *shares: float) -> str:
    was, now = (f"{share:.1%}" for share in shares)
    return template.format(was, now) if was != now else ""
