"""The records that a build turns away: each is listed in a file, and they are counted by reason."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from shardwright.records import storage
from shardwright.records.manifest import StoredFile
from shardwright.transforms.job import Job

_EXAMPLES = 5


@dataclass
class Rejects:
    counts: Counter[str] = field(default_factory=Counter)  # by feature and reason
    examples: list[tuple[int, int, str]] = field(default_factory=list)  # the first few: work, position, text
    works: list[int] = field(default_factory=list)  # those that have a list in the staging folder

    @property
    def total(self) -> int:
        return self.counts.total()

    def merge(self, other: "Rejects") -> None:
        self.counts += other.counts
        self.examples = sorted(self.examples + other.examples)[:_EXAMPLES]
        self.works += other.works

    def describe(self) -> str:
        by_count = sorted(self.counts.items(), key=lambda item: (-item[1], item[0]))
        lines = [f"  {count:>7,}  {reason}" for reason, count in by_count[:10]]
        return "\n".join(["By reason:", *lines, "The first:", *(f"  {text}" for _, _, text in self.examples)])


class Listing:
    """One work's part of a list that ends up in `rejects/`."""

    def __init__(self, job: Job, name: str, work: int) -> None:
        self._path, self._work = _part_path(job, name, work), work
        self._lines: list[str] = []
        self._summary = Rejects()

    def add(self, place: str, entry: dict[str, Any]) -> None:
        self._summary.counts[": ".join(filter(None, [entry.get("feature"), entry["reason"]]))] += 1
        if len(self._lines) < _EXAMPLES:
            self._summary.examples.append((self._work, len(self._lines), f"{place}: {entry['message']}"))
        self._lines.append(json.dumps(entry, ensure_ascii=False) + "\n")

    def finish(self) -> Rejects:
        if self._lines:
            storage.write(self._path, "".join(self._lines).encode(errors="backslashreplace"))
            self._summary.works.append(self._work)
        return self._summary


def gather_listing(job: Job, name: str, summary: Rejects, folder: str, file: str) -> StoredFile:
    """Joins the works' parts of a list into one file, in input order."""
    checksum, size = storage.Checksum(), 0
    with storage.create(f"{folder}/{file}") as whole:
        for work in sorted(summary.works):
            part = storage.read(_part_path(job, name, work))
            checksum.update(part)
            size += whole.write(part)
    return StoredFile(file=file, bytes=size, checksum=str(checksum))


def _part_path(job: Job, name: str, work: int) -> str:
    return job.scratch(name, f"{work:012x}.jsonl")
