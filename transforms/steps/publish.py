"""Writes the manifest, and publishes the version if validation found nothing."""

import itertools
import json
import posixpath
from collections.abc import Iterable

from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError, counted
from shardwright.records.manifest import (
    MANIFEST,
    Counts,
    FeatureSummary,
    InputFile,
    Manifest,
    Split,
    store,
    write_manifest,
)
from shardwright.records.validation.dataset import judge_version, origin_of
from shardwright.records.validation.problems import CRC_MISMATCH, describe_problems
from shardwright.records.versions import advance_latest
from shardwright.transforms.columns.selection import parents_of
from shardwright.transforms.detection.classes import retired_labels
from shardwright.transforms.job import Job, Request
from shardwright.transforms.packed import Packed
from shardwright.transforms.plan import Plan
from shardwright.transforms.settings import TRAIN, SplitByColumn
from shardwright.transforms.sources.listing import natural_order
from shardwright.transforms.steps.outcome import BuildResult, Failure, Outcome
from shardwright.transforms.steps.rejects import gather_listing
from shardwright.transforms.steps.warnings import find_warnings
from shardwright.transforms.steps.write import Checked, Encoded

TRIAL = "trial"
REJECTS, CHANGES, LEAKS = "rejects/rejects.jsonl", "rejects/changes.jsonl", "rejects/leaks.jsonl"


def publish_version(
    encoded: Encoded, job: Job, plan: Plan, shards: list[Checked], inputs: list[Packed[InputFile]]
) -> BuildResult:
    is_trial = job.request.limit is not None
    target = posixpath.join(job.request.output, TRIAL if is_trial else job.version)
    manifest = _make_manifest(encoded, job, plan, shards, itertools.chain(*inputs, encoded.tally.files))
    leaks = list(encoded.tally.images.leaks())
    if storage.is_folder(job.folder):  # unless an earlier attempt of this step got so far
        manifest.files.append(gather_listing(job, "rejects", encoded.tally.rejects, job.folder, REJECTS))
        if plan.task:
            listed = "".join(json.dumps(leak) + "\n" for leak in leaks).encode()
            changes = gather_listing(job, "changes", encoded.tally.changes, job.folder, CHANGES)
            manifest.files += [changes, store(job.folder, LEAKS, listed)]
        _require_sound(job, manifest, shards)
        write_manifest(job.folder, manifest)
        if is_trial:
            _clear_trial(target)
        storage.move(job.folder, target)
    warnings = [*job.warnings, *plan.warnings, *find_warnings(encoded.tally, job.settings, plan, manifest)]
    if leaks:
        first = " and ".join(f"{one['image']} in {one['split']}" for one in leaks[0]["images"][:3])
        warnings.append(
            f"Leak: {counted(len(leaks), 'image is', 'images are')} in more than one split with the same bytes, "
            f"such as {first}. The list: {target}/{LEAKS}"
        )
    if not is_trial and not advance_latest(job.request.output, job.version):
        warnings.append("LATEST does not name this version: a build that started later has been published.")
    return BuildResult(
        version=job.version,
        path=target,
        records={name: split.records for name, split in manifest.splits.items()},
        rejected=manifest.counts.rejected,
        filtered=manifest.counts.filtered,
        is_trial=is_trial,
        shards={"written": len(shards), "reused": 0},
        changes=dict(sorted(encoded.tally.changes.counts.items())),
        leaks=len(leaks),
        left_out=_left_out(encoded, plan),
        warnings=warnings,
    )


def conclude(request: Request, jobs: list[Job], results: list[BuildResult], failures: list[Failure]) -> None:
    for job in jobs:
        storage.delete(posixpath.dirname(job.folder))
    if results:
        outcome = Outcome(result=results[0])
    else:
        messages = sorted({failure.message for failure in failures}, key=natural_order)
        shown = messages[:5] + ([f"... and {counted(len(messages) - 5, 'more error')}."] if messages[5:] else [])
        status = max(failure.exit_status for failure in failures)
        outcome = Outcome(failure=Failure(message="\n".join(shown), exit_status=status))
    storage.write(request.outcome_path, outcome.model_dump_json().encode())


def _clear_trial(folder: str) -> None:
    if storage.list_names(folder) and not storage.is_file(posixpath.join(folder, MANIFEST)):
        raise ConfigError(f"A trial run is written to {folder}, which holds other files. Move them.")
    storage.delete(folder)


def _make_manifest(
    encoded: Encoded, job: Job, plan: Plan, shards: list[Checked], inputs: Iterable[InputFile]
) -> Manifest:
    settings, tally = job.settings, encoded.tally
    given = [
        name for one in settings.sources for name in (one.path if isinstance(one.path, dict) else [one.split]) if name
    ]
    rule = settings.splits
    chosen = (
        list(rule or ())
        if not isinstance(rule, SplitByColumn)
        else [TRAIN, *rule.last, *rule.values] * bool(rule.last or rule.values)
    )
    named = [*chosen, *(name for name in given if name != TRAIN or not rule)]
    splits = {}
    for name in dict.fromkeys([*named, *sorted(tally.splits, key=lambda name: (name != TRAIN, name))]):
        own = sorted((checked.shard for checked in shards if checked.split == name), key=lambda shard: shard.file)
        records = int(tally.splits[name].histogram.records.sum()) if name in tally.splits else 0
        splits[name] = Split(records=records, shards=own)
    summaries = {
        name: FeatureSummary(
            inferred=binding.is_inferred, present=tally.present[name], largest_shape=tally.largest_shapes.get(name, [])
        )
        for name, binding in plan.bindings.items()
        if name in encoded.schema.features
    }
    return Manifest(
        name=settings.dataset_name,
        version=job.version,
        compression=settings.compression,
        schema=encoded.schema,
        summaries=summaries,
        counts=Counts(
            read=tally.read,
            written=sum(s.records for s in splits.values()),
            rejected=tally.rejects.total,
            filtered=tally.filtered,
        ),
        splits=splits,
        task=plan.task,
        labels=plan.labels,
        classes=plan.classes,
        retired_labels=retired_labels(job, plan.labels or {}),
        files=list(plan.files),
        config=settings.model_dump(mode="json", exclude_defaults=True),
        inputs=sorted({file.path: file for file in inputs}.values(), key=lambda file: file.path),
    )


def _require_sound(job: Job, manifest: Manifest, shards: list[Checked]) -> None:
    problems = judge_version(job.folder, manifest, [checked.report for checked in shards]).problems
    if problems:
        origin = origin_of(job.folder, manifest, problems[0])
        source = f"\nThe first of these records was made from {origin}." if origin else ""
        if origin and problems[0].message == CRC_MISMATCH:  # a large payload is read again for its shard
            source += " If that input changed during the build, build again when nothing is writing to it."
        raise DataError(f"Validation found {counted(len(problems), 'problem')}:\n{describe_problems(problems)}{source}")


def _left_out(encoded: Encoded, plan: Plan) -> list[str]:
    used = {binding.column for binding in plan.bindings.values()} | set(encoded.schema.dimensions)
    return sorted(encoded.tally.columns - used - {parent for name in used for parent in parents_of(name)})
