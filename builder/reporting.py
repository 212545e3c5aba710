"""Writes a version's report, and beside it the notes on what only the build knew."""

import contextlib
import json

from shardwright.builder.accept import Accepted
from shardwright.builder.run import Run
from shardwright.inspection.history.diff import diff_manifests
from shardwright.inspection.history.topics import rows_by_topic
from shardwright.inspection.report.cards import add_picture
from shardwright.inspection.report.facts import Card, Notes
from shardwright.inspection.report.of_dataset import NOTES, facts_of_dataset
from shardwright.inspection.report.page import REPORT, render
from shardwright.inspection.report.picking import EXAMPLES, first_entries
from shardwright.inspection.validation.coverage import describe_checks, find_unchecked
from shardwright.inspection.validation.dataset import Verdict
from shardwright.records import storage
from shardwright.records.errors import shown
from shardwright.records.inputs import find_input
from shardwright.records.manifest import REJECTS, Manifest, StoredFile, store

_ROWS, _WARNINGS = 30, 100
_LARGEST_PICTURE = 32 << 20


def store_report(
    manifest: Manifest, run: Run, accepted: Accepted, warnings: list[str], target: str
) -> list[StoredFile]:
    """`target` is the folder that the version is published as."""
    stats, lineage = accepted.stats, accepted.lineage
    notes = Notes(
        warnings=warnings[:_WARNINGS],
        changes=dict(sorted(stats.changes.counts.items())),
        rejects=dict(sorted(stats.rejects.counts.items())),
        rejected=_rejected(run, manifest) if stats.rejects.total else [],
        passed_over={
            shown(what): (count, shown(place, 400)) for what, (count, place) in sorted(stats.left_out.kinds.items())
        },
    )
    if previous := run.whole_previous:
        notes.previous = previous.version
        inputs = [[f"{paths.count:,} {how}", str(paths)] for how, paths in lineage.inputs.items() if paths.count]
        others = rows_by_topic(diff_manifests(previous, manifest, {}))
        for topic, rows in (({"Inputs": inputs} if inputs else {}) | others).items():
            more = [[f"and {len(rows) - _ROWS:,} more"]] if len(rows) > _ROWS else []
            notes.since[topic] = [[shown(cell, 400) for cell in row] for row in rows[:_ROWS]] + more
    unchecked = find_unchecked(run.folder, manifest, target)
    verdict = Verdict(target, manifest.counts.written, [], [], describe_checks(manifest), unchecked)
    return [
        store(run.folder, NOTES, json.dumps(notes.model_dump(exclude_defaults=True), indent=1).encode()),
        store(run.folder, REPORT, render(facts_of_dataset(run.folder, manifest, notes, verdict))),
    ]


def _rejected(run: Run, manifest: Manifest) -> list[Card]:
    """The first of each reason, and then the first of the rest."""
    entries, cards = first_entries(run.folder, REJECTS), []
    firsts = {(entry["feature"], entry["reason"]): at for at, entry in reversed(list(enumerate(entries)))}
    for position in list(dict.fromkeys([*sorted(firsts.values()), *range(len(entries))]))[:EXAMPLES]:
        entry = entries[position]
        place = shown(f"{entry['file']}, row {entry['row']}" if entry["file"] else json.dumps(entry["record"]))
        image = entry.get("image")
        card = Card(title=shown(image) if image else place, place=place if image else "")
        card.lines.append(shown(entry["message"], 400))
        file = find_input(run.folder, manifest, image) if image else None
        if file and file.bytes <= _LARGEST_PICTURE:
            with contextlib.suppress(FileNotFoundError):
                add_picture(card, storage.read(storage.resolve(file.path, run.request.base)))
        cards.append(card)
    return cards
