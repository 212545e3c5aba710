"""The ratios that the benchmark is for, and the bound that each is held to."""

import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

Results = dict[str, dict[str, dict[str, Any]]]  # by round and entrant: `seconds`, `peak_bytes`, `written_bytes`

# The round, the slower entrant, the faster one, and the least ratio.
_LEADS = (
    ("sequences", "loop", "Shardwright", 6),
    ("sequences", "tfx-bsl", "Shardwright", 1.2),
    ("sequences", "TFDS", "Shardwright, shuffled", 9),
    ("arrays", "loop", "Shardwright", 1.1),
    ("arrays", "Beam", "Shardwright", 1.8),
    ("detection", "loop", "Shardwright", 1.3),
    ("detection", "Beam", "Shardwright", 2),
    ("detection", "loop that decodes", "Shardwright, decode", None),
    ("load", "one by one", "load", 8),
    ("load", "batch first", "load", None),
    *(
        ("records", f"{kind}, tfrecord", f"{kind}, {ours}", least)
        for kind in ("sequences", "arrays")
        for ours, least in (("Records", 1), ("Records, at random", None))
    ),
    *(
        ("validate", f"{kind}, {peer}", f"{kind}, validate", least)
        for kind in ("sequences", "arrays", "detection")
        for peer, least in (("tf.data", 1), ("tf.data, less its import", None))
    ),
    ("cliffs", "tiny files, loop", "tiny files, inferred", None),
)


class Ratio(NamedTuple):
    name: str
    value: float
    least: float | None = None
    most: float | None = None

    def __str__(self) -> str:
        is_met = (self.least or 0) <= self.value <= (self.most or self.value)
        bound = f">= {self.least:g}" if self.least else f"<= {self.most:g}" if self.most else ""
        return f"{self.name:76}{self.value:7.2f}  {bound:8}{'' if not bound else 'met' if is_met else 'MISSED'}"


def ratios(results: Results) -> Iterator[Ratio]:
    def median(round_name: str, entrant: str, field: str = "seconds") -> float:
        return statistics.median(results[round_name][entrant][field])

    for name, slower, faster, least in _LEADS:
        if name in results:
            yield Ratio(f"{name}: {slower} / {faster}", median(name, slower) / median(name, faster), least)
    if "marginal" in results:
        more = {
            name: median("marginal", f"{name}, large") - median("marginal", f"{name}, small")
            for name in ("Shardwright", "Shardwright, shuffled", "copy", "copy with no pause")
        }
        for name in ("Shardwright", "Shardwright, shuffled"):
            yield Ratio(f"one more GB of arrays: {name} / copy", more[name] / more["copy"], most=2.5)
        yield Ratio(
            "one more GB of arrays: Shardwright / copy with no pause", more["Shardwright"] / more["copy with no pause"]
        )
    if "scaling" in results:
        peaks = [max(results["scaling"][size]["peak_bytes"]) for size in ("1x", "10x")]
        yield Ratio("ten times the input: time", median("scaling", "10x") / median("scaling", "1x"), most=11)
        yield Ratio("ten times the input: peak memory", peaks[1] / peaks[0], most=1.25)
        yield Ratio("ten times the input: peak memory in GB", peaks[1] / 1e9, most=1.5)
    if "rebuilds" in results:
        full, start_up = median("rebuilds", "full"), median("rebuilds", "one record")
        for name, most in (("no change", 0.2), ("1% added", 0.3)):
            taken = median("rebuilds", name)
            yield Ratio(f"rebuilds: {name} / full", taken / full, most=most)
            yield Ratio(
                f"rebuilds: {name} / full, both less a build of one record", (taken - start_up) / (full - start_up)
            )
        moved = median("rebuilds", "30 days, moved by one") / median("rebuilds", "30 days, full")
        yield Ratio("rebuilds: 30 days moved by one / full", moved)
    for name, own in results.get("memory", {}).items():
        yield Ratio(f"peak memory in GB: {name}", max(own["peak_bytes"]) / 1e9, most=1.5)
