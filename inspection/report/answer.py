"""Answers "Can I train on this?"."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from shardwright.inspection.history.topics import BREAKS_READERS
from shardwright.inspection.report.facts import Facts
from shardwright.records.errors import counted, some_of


class Point(NamedTuple):
    text: str
    section: str | None = None  # that says more


class Answer(NamedTuple):
    level: Literal["yes", "caution", "no"]
    headline: str
    points: list[Point]


def find_answer(facts: Facts) -> Answer:
    cautions = list(_cautions(facts))
    if facts.problems:
        headline = f"No. Validation found {counted(len(facts.problems), 'problem')}."
        return Answer("no", headline, [*map(Point, facts.problems), *cautions])
    if not facts.records:
        return Answer("no", "No. There is no record.", cautions)
    if not facts.features:
        return Answer("no", "No. No record has a feature that can be read.", cautions)
    if facts.unchecked:
        headline = "Unknown. The records parse, but not everything was decoded and checked."
        return Answer("caution", headline, [*map(Point, facts.unchecked), *cautions])
    if cautions:
        return Answer("caution", f"Yes, but look at {counted(len(cautions), 'thing')} first.", cautions)
    return Answer("yes", "Yes.", [])


def _cautions(facts: Facts) -> Iterator[Point]:
    notes = facts.notes
    if facts.leak and not facts.is_leak_meant:
        yield Point(f"{facts.leak} So an evaluation will look better than it is.", "leaks")
    if faulty := [f"{one.name} ({one.found.not_finite:,})" for one in facts.features if one.found.not_finite]:
        yield Point(f"There are NaNs or infinities in {some_of(faulty, 8)}.", "features")
    if rejected := sum(notes.rejects.values()):
        share = rejected / (facts.records + rejected)
        yield Point(f"{counted(rejected, 'record was', 'records were')} rejected: {share:.1%} of all.", "changes")
    for how in ("dropped", "clipped"):
        if count := notes.changes.get(f"box {how}"):
            yield Point(f"{counted(count, 'box was', 'boxes were')} {how}.", "changes")
    if lacking := [one.name for one in facts.features if one.found.present < facts.records and not facts.problems]:
        yield Point(f"Some records lack {some_of(lacking, 8)}.", "features")
    if breaking := [row[0] for row in notes.since.get("Schema", ()) if BREAKS_READERS in row]:
        yield Point(f"A reader of the last version breaks on {some_of(dict.fromkeys(breaking), 8)}.", "since")
    yield from map(Point, notes.warnings)
