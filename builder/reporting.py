"""Writes a version's report, and beside it the notes on what only the build knew."""

import contextlib
import json

from shardwright.builder.job import Job
from shardwright.builder.stats import EncodeStats
from shardwright.inspection.history.diff import diff_manifests, input_changes
from shardwright.inspection.history.topics import rows_by_topic
from shardwright.inspection.report.cards import add_picture
from shardwright.inspection.report.facts import Card, Notes
from shardwright.inspection.report.of_dataset import NOTES, facts_of_dataset
from shardwright.inspection.report.page import REPORT, render
from shardwright.inspection.report.picking import EXAMPLES, first_entries
from shardwright.inspection.validation.coverage import describe_checks, find_unchecked
from shardwright.inspection.validation.dataset import Verdict
from shardwright.records import storage
from shardwright.records.errors import DataError, shown
from shardwright.records.inputs import find_input, read_inputs
from shardwright.records.manifest import REJECTS, Manifest, StoredFile, store

_ROWS, _WARNINGS = 30, 100
_LARGEST_PICTURE = 32 << 20


def store_report(
    job: Job, manifest: Manifest, tally: EncodeStats, warnings: list[str], leaks: int, target: str
) -> list[StoredFile]:
    """`target` is the folder that the version is published as."""
    notes = Notes(
        warnings=warnings[:_WARNINGS],
        changes=dict(sorted(tally.changes.counts.items())),
        rejects=dict(sorted(tally.rejects.counts.items())),
        rejected=_rejected(job, manifest) if tally.rejects.total else [],
        passed_over={
            shown(what): (count, shown(place, 400)) for what, (count, place) in sorted(tally.left_out.kinds.items())
        },
        leaks=leaks,
    )
    if previous := job.whole_previous:
        notes.previous = previous.version
        inputs: dict[str, list[str]] = {}
        with contextlib.suppress(DataError):  # a damaged version is no reason to keep back the next
            inputs = input_changes(read_inputs(str(job.previous_folder), previous), read_inputs(job.folder, manifest))
        for topic, rows in rows_by_topic(diff_manifests(previous, manifest, inputs)).items():
            more = [[f"and {len(rows) - _ROWS:,} more"]] * (len(rows) > _ROWS)
            notes.since[topic] = [[shown(cell, 400) for cell in row] for row in rows[:_ROWS]] + more
    unchecked = find_unchecked(job.folder, manifest, target)
    verdict = Verdict(target, manifest.counts.written, [], [], describe_checks(manifest), unchecked)
    return [
        store(job.folder, NOTES, json.dumps(notes.model_dump(exclude_defaults=True), indent=1).encode()),
        store(job.folder, REPORT, render(facts_of_dataset(job.folder, manifest, notes, verdict))),
    ]


def _rejected(job: Job, manifest: Manifest) -> list[Card]:
    """The first of each reason, and then the first of the rest."""
    entries, cards = first_entries(job.folder, REJECTS), []
    firsts = {(entry["feature"], entry["reason"]): at for at, entry in reversed(list(enumerate(entries)))}
    for position in list(dict.fromkeys([*sorted(firsts.values()), *range(len(entries))]))[:EXAMPLES]:
        entry = entries[position]
        place = shown(f"{entry['file']}, row {entry['row']}" if entry["file"] else json.dumps(entry["record"]))
        image = entry.get("image")
        card = Card(title=shown(image) if image else place, place=place * bool(image))
        card.lines.append(shown(entry["message"], 400))
        file = find_input(job.folder, manifest, image) if image else None
        if file and file.bytes <= _LARGEST_PICTURE:
            with contextlib.suppress(FileNotFoundError):
                add_picture(card, storage.read(storage.resolve(file.path, job.request.base)))
        cards.append(card)
    return cards
