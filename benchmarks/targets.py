"""The figures that the benchmark is for, each with its target, as Markdown tables."""

# ruff: noqa: RUF001 (the sign for times)

import functools
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import cliffs
from rounds import SCALED, US
from workloads import Workload

Results = dict[str, dict[str, dict[str, Any]]]  # by round and entrant
_Row = tuple[str, str, Callable[[], list[str]]]  # its round, its first cell, and what makes the others

# The round, the workload, our entrant, the peer, and how many times longer the peer must take.
_LEADS = (
    ("sequences", "1,000,000 short sequences", US, "tfx-bsl", 2.5),
    ("arrays", "1.5 GB of arrays, in the worst run", US, "loop", 1.5),
    ("detection", "10,000 JPEGs with boxes, `image_check: header`", US, "loop", 1.3),
    ("detection", "The same, every image decoded", f"{US}, decoding", "loop that decodes", 2),
    ("load", "`load`, batched", US, "batch and parse_example", 1),
    ("records", "`Records`, 200,000 in order", US, "tfrecord", 10),
    ("write", "`write` of 500,000 dicts", US, "loop", 2),
    ("beam", "`WriteDataset` of the same", US, "Map and WriteToTFRecord", 2),
)
_COPIES = {"arrays": "1.5 GB of arrays", "detection": "10,000 JPEGs with boxes, `image_check: header`"}
_QUICK_SECONDS = 10


@dataclass(frozen=True)
class Figures:
    results: Results
    scale: float = 1

    def tables(self) -> Iterator[str]:
        """Each has only the rows of the rounds that were run."""
        bind = functools.partial
        leads = [(name, title, bind(self._lead, name, ours, peer, least)) for name, title, ours, peer, least in _LEADS]
        yield from self._table("Against peers", f"Workload|{US}|Peer|Its time|Lead|Target|Result", leads)
        copies = [(name, title, bind(self._copy, name)) for name, title in _COPIES.items()]
        yield from self._table("Against a copy", f"Workload|{US}|`cp`|Ratio|Goal|Result|`cp` and `sync`", copies)
        yield from self._table("Rebuilds and cliffs", "Input|Measured|Against|Figure|Target|Result", self._cliffs())
        refusals = [("refusals", name, bind(self._refusal, name)) for name in cliffs.REFUSED]
        yield from self._table("Refusals", "Input|Time|CPU|Peak memory|Target|Result", refusals)
        scaled = [("scaling", name, bind(self._scaled, name)) for name in SCALED]
        head = "Workload|Records|Time|At most 11×|Peak memory|At most 1.25×|Result"
        yield from self._table("At ten times the size", head, scaled)
        entrants = [(name, one) for name, own in self.results.items() for one in own]
        everyone = [(name, f"{name}: {one}", bind(self._entrant, name, one)) for name, one in entrants]
        yield from self._table("Every entrant", "Entrant|Runs|Median|Range|CPU|Peak memory", everyone)

    def _table(self, title: str, head: str, rows: list[Any]) -> Iterator[str]:
        lines = [names := head.split("|"), ["---"] * len(names)]
        for _, first, others in (row for row in rows if row[0] in self.results):
            try:
                lines.append([first, *others()])
            except (KeyError, ZeroDivisionError):  # an entrant that failed has no figures
                lines.append([first, *["FAILED"] * len(names[1:])])
        if lines[2:]:
            yield f"## {title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)

    def _median(self, name: str, entrant: str, field: str = "seconds") -> float:
        return float(statistics.median(self.results[name][entrant][field]))

    def _records(self, workload: Workload, times: float = 1) -> int:
        return max(1, round(workload.records * self.scale * times))

    def _lead(self, name: str, ours: str, peer: str, least: float) -> list[str]:
        own, other = self._median(name, ours), self._median(name, peer)
        pairs = zip(*(self.results[name][one]["seconds"] for one in (ours, peer)), strict=True)
        own, other = min(pairs, key=lambda pair: pair[1] / pair[0]) if name == "arrays" else (own, other)
        return [f"{own:.1f} s", peer, f"{other:.1f} s", f"{other / own:.2f}×", f"{least}×", _met(other / own >= least)]

    def _copy(self, name: str) -> list[str]:
        own, copy = self._median(name, US), self._median(name, "cp")
        synced = f"{self._median(name, 'cp and sync'):.1f} s"
        return [f"{own:.1f} s", f"{copy:.1f} s", f"{own / copy:.1f}×", "1.5×", _met(own / copy <= 1.5), synced]

    def _cliffs(self) -> list[_Row]:
        cpu = functools.partial(self._median, "cliffs", field="cpu_seconds")

        def rebuild() -> list[str]:
            again, full, idle = (
                self._median("rebuild", one, "cpu_seconds") for one in ("no change", "full", "one image")
            )
            against = f"A full build, {full:.1f}, each less a build of one image, {idle:.1f}"
            return _at_most(f"{again:.1f} CPU s", against, 100 * (again - idle) / (full - idle), 15, "%", digits=1)

        def columns() -> list[str]:
            wide, narrow = cpu("2,000 columns"), cpu("20 columns")
            return _at_most(f"{wide:.1f} CPU s", f"The same bytes in 20 columns, {narrow:.1f}", wide / narrow, 3, "×")

        def record() -> list[str]:
            large, idle = (self._median("cliffs", f"{size} record", "peak_bytes") for size in ("large", "small"))
            times = (large - idle) / (4 * self._records(cliffs.LARGE_RECORD))
            return _at_most(f"{large / 1e9:.2f} GB", f"An idle build, {idle / 1e9:.2f}", times, 4, "× the record")

        def each(many: str, few: str, against: str, count: int, most: float, unit: str) -> list[str]:
            more = 1000 * (cpu(many) - cpu(few)) / count
            return _at_most(f"{cpu(many):.1f} CPU s", f"{against}, {cpu(few):.1f}", more, most, f" ms a {unit}")

        def chunks() -> list[str]:
            times, _ = self.results["cliffs"]["HDF5"]["counts"]
            against = f"h5py reading it, {cpu('h5py'):.1f}"
            return _at_most(f"{cpu('HDF5'):.1f} CPU s", against, times, 1, "× unpacked")

        def fortran() -> list[str]:
            times, requests = self.results["cliffs"]["Fortran order"]["counts"]
            against = "The file, which its fingerprint fetches once too"
            return _at_most(f"{requests:,.0f} requests", against, times, 2, "× fetched")

        files = self._records(cliffs.MANY_FILES, 1 / 3)
        return [
            ("rebuild", "A rebuild of 50,000 small images with no change", rebuild),
            ("cliffs", "CSV of 2,000 columns and 2,000 rows", columns),
            ("cliffs", "One int32 record of 200 MB", record),
            (
                "cliffs",
                "10,000 files of three lines",
                lambda: each("many files", "one file", "The same in one file", files, 0.5, "file"),
            ),
            (
                "cliffs",
                "200,000 sequences in 1,000 shards",
                lambda: each("1,000 shards", "100 shards", "In 100 shards", 900, 5, "shard"),
            ),
            ("cliffs", "1.5 GB in gzipped HDF5, with h5py's own chunks", chunks),
            ("cliffs", "A Fortran-ordered npy of 307 MB on S3", fortran),
        ]

    def _refusal(self, name: str) -> list[str]:
        seconds, target = self._median("refusals", name), f"A clear message within {_QUICK_SECONDS} s"
        return [f"{seconds:.1f} s", *self._entrant("refusals", name)[-2:], target, _met(seconds <= _QUICK_SECONDS)]

    def _scaled(self, name: str) -> list[str]:
        (small, large), (least, most) = (
            [self._median("scaling", f"{name}, {size}", field) for size in ("small", "large")]
            for field in ("seconds", "undropped_bytes")
        )
        records = self._records(*SCALED[name])
        return [
            f"{records:,} and {10 * records:,}",
            f"{small:.1f} and {large:.1f} s",
            f"{large / small:.1f}×",
            f"{least / 1e9:.2f} and {most / 1e9:.2f} GB",
            f"{most / least:.2f}×",
            _met(large / small <= 11 and most / least <= 1.25),
        ]

    def _entrant(self, name: str, entrant: str) -> list[str]:
        seconds, peak = self.results[name][entrant]["seconds"], max(self.results[name][entrant]["peak_bytes"])
        cpu, spread = self._median(name, entrant, "cpu_seconds"), f"{min(seconds):.1f} to {max(seconds):.1f} s"
        return [
            str(len(seconds)),
            f"{self._median(name, entrant):.1f} s",
            spread,
            f"{cpu:.1f} s",
            f"{peak / 1e9:.2f} GB",
        ]


def _at_most(measured: str, against: str, figure: float, most: float, unit: str, digits: int = 2) -> list[str]:
    """The figure is judged as it is shown."""
    return [measured, against, f"{figure:.{digits}f}{unit}", f"{most}{unit}", _met(round(figure, digits) <= most)]


def _met(is_met: bool) -> str:
    return "met" if is_met else "**missed**"
