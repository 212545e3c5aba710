"""Whether the published version can be built on, and what comes over from it besides its records."""

import json
import posixpath
from dataclasses import replace

import numpy as np

from shardwright.builder.infer import settle_plan
from shardwright.builder.job import Job
from shardwright.builder.rejects import Listing, Rejects
from shardwright.builder.reuse.ledger import FILTERED, LEDGER, PLACED, READ, Ledger
from shardwright.builder.stats import EncodeStats
from shardwright.columns.inference.published import as_observed
from shardwright.columns.inference.stats import SchemaStats
from shardwright.columns.plan import Plan
from shardwright.inspection.history.diff import config_changes, input_changes
from shardwright.inspection.validation.shard import check_file
from shardwright.records import storage
from shardwright.records.dtypes import Array
from shardwright.records.errors import DataError, ShardwrightError, counted, some_of
from shardwright.records.inputs import inputs_table, read_inputs
from shardwright.records.manifest import CHANGES, REJECTS, InputFile, Manifest

_BESIDE_THE_VERSION = ("output", "max_rejects", "gates")


def open_published(job: Job) -> Job:
    """The job with the published stamps, if any of them can come up again."""
    previous, folder = job.previous, str(job.previous_folder)
    if not (job.request.may_reuse and previous and set(job.config_hashes) & set(previous.config_hashes)):
        return job
    problems = [problem for stored in previous.files for problem in check_file(folder, stored)]
    if problems or LEDGER not in (stored.file for stored in previous.files):
        return without_reuse(job, [f"{problem.file}: {problem.message}" for problem in problems])
    return replace(job, published_source_hashes=np.unique(Ledger.read(folder).rows(READ)["stamp"].to_numpy()))


def without_reuse(job: Job, damage: list[str]) -> Job:
    warnings = [f"The published version is damaged, so all is built anew. {min(damage)}"] if damage else []
    return replace(job, published_source_hashes=None, warnings=(*job.warnings, *warnings))


def plan_as_published(survey: SchemaStats, job: Job) -> Plan | None:
    """From what is new and what is published, if that leaves each feature stored as it is."""
    assert job.previous is not None
    try:
        plan = settle_plan(as_observed(job.settings, job.previous).merge(survey), job)
    except ShardwrightError:
        return None  # a survey of all the inputs has the last word
    marks = {name for name, binding in plan.bindings.items() if binding.is_null_marks}
    ours, theirs = (
        [
            (name, one.dtype, one.shape, one.encoding, one.keys)
            for name, one in schema.features.items()
            if name not in marks
        ]
        for schema in (plan.schema, job.previous.record_schema)
    )
    has_same_dates = ours == theirs and all(
        plan.bindings[one[0]].dates == job.previous.summaries[one[0]].dates for one in ours
    )
    return plan if has_same_dates and plan.task == job.previous.task else None


def carry_findings(tally: EncodeStats, job: Job, kept: Array, records: int) -> None:
    """Adds to a tally what reading the kept inputs would have found. `records` of theirs are stored."""
    assert job.previous is not None
    ledger = Ledger.read(str(job.previous_folder), kept)
    totals, placed = ledger.totals(), ledger.rows(PLACED).select(["number", "split", "image"]).to_pydict()
    rejects = _carry_listing(job, REJECTS, kept)
    tally.ledger.merge(ledger)
    tally.read += records + rejects.total
    tally.carried += records
    tally.filtered += totals.get(FILTERED, 0)
    tally.rejects.merge(rejects)
    tally.columns |= set(job.previous.input_columns)
    tally.images.evidence.counts.update({what: n for what, n in totals.items() if what not in (READ, FILTERED)})
    tally.images.placed.extend(zip(*placed.values(), strict=True))
    if job.settings.has_images:
        tally.changes.merge(_carry_listing(job, CHANGES, kept))


def find_reasons(job: Job, previous: Manifest | None, inputs: list[InputFile]) -> list[str]:
    """Why a new version is needed, as far as the inputs and the config show."""
    if previous is None:
        return ["There is no published version to build on."]
    reasons = ["A full build was asked for."] * job.request.is_full
    published = read_inputs(str(job.previous_folder), previous)
    try:
        changes = input_changes(published, inputs_table(inputs).to_batches())
        reasons += [f"{counted(len(own), 'input')} {how}: {some_of(own, 5)}" for how, own in changes.items() if own]
    except DataError:
        reasons.append("The published version's list of inputs is damaged.")
    changed = config_changes(previous.config, job.settings.model_dump(mode="json", exclude_defaults=True))
    if keys := [key for key in changed if key.partition(".")[0] not in _BESIDE_THE_VERSION]:
        reasons.append(f"The config has changed: {some_of(keys, 10)}")
    if not reasons and list(job.config_hashes) != previous.config_hashes:
        reasons.append("The config's keys are in another order, or another release of Shardwright has built it.")
    return reasons


def _carry_listing(job: Job, file: str, kept: Array) -> Rejects:
    listing, source_hashes = Listing(job, -1), {f"{source_hash:016x}" for source_hash in kept.tolist()}
    with storage.open_file(posixpath.join(str(job.previous_folder), file)) as lines:
        for entry in map(json.loads, lines):
            if entry.get("stamp") in source_hashes:
                listing.add(f"{entry['file']}, {entry.get('image') or entry['row']}", entry)
    return listing.finish()
