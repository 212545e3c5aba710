"""The records that a build turns away: each is listed in a file, and they are counted by reason."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from shardwright.columns.batch import Batch, Fault, source_hash_field
from shardwright.columns.batcher import preview_of, to_records
from shardwright.records.errors import as_lines

_EXAMPLES = 5


@dataclass
class Rejects:
    counts: Counter[str] = field(default_factory=Counter)  # by feature and reason
    examples: list[tuple[int, int, str]] = field(default_factory=list)  # the first few: chunk, position, text

    @property
    def total(self) -> int:
        return self.counts.total()

    def merge(self, other: "Rejects") -> None:
        self.counts += other.counts
        self.examples = sorted(self.examples + other.examples)[:_EXAMPLES]

    def describe(self) -> str:
        by_count = sorted(self.counts.items(), key=lambda item: (-item[1], item[0]))
        lines = [f"  {count:>7,}  {reason}" for reason, count in by_count[:10]]
        return as_lines("By reason:", *lines, "The first:", *(f"  {text}" for _, _, text in self.examples))


class Listing:
    """One chunk's part of a list that ends up in `rejects/`."""

    def __init__(self, chunk: int) -> None:
        self._chunk = chunk
        self.lines: list[str] = []
        self.summary = Rejects()

    def add(self, place: str, entry: dict[str, Any]) -> None:
        self.summary.counts[": ".join(filter(None, [entry.get("feature"), entry["reason"]]))] += 1
        if len(self.lines) < _EXAMPLES:
            self.summary.examples.append((self._chunk, len(self.lines), f"{place}: {entry['message']}"))
        self.lines.append(json.dumps(entry, ensure_ascii=False))


def describe_rejects(batch: Batch, faults: list[Fault]) -> Iterator[tuple[str, dict[str, Any]]]:
    """For each faulty record: its place, and its entry in the list. Its first fault is the cause."""
    causes = {fault.position: fault for fault in reversed(faults)}
    is_given = bool(causes) and batch.origins[0].unit == "given"
    records = to_records(batch, {}) if is_given else []
    for position, (_, feature, reason, message, traceback, _) in sorted(causes.items()):
        entry: dict[str, Any] = {
            "file": batch.origin(position).file,
            "row": int(batch.rows[position]),
            "feature": feature,
            "reason": reason,
            "message": f"{feature or 'the record'} {message}",
        }
        entry |= source_hash_field(batch.origin(position))
        if batch.images:
            entry["image"] = batch.images.names[position]
        if traceback:
            entry["traceback"] = traceback
        if is_given:
            entry |= {"file": None, "row": None, "record": preview_of(records[position])}
        yield json.dumps(entry["record"], ensure_ascii=False)[:200] if is_given else batch.place(position), entry
