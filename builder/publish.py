"""Writes the manifest, and publishes the version if validation found nothing."""

import contextlib
import json
import posixpath

from shardwright.builder.gates import pass_late_gates, require_ids_of_latest
from shardwright.builder.job import Job
from shardwright.builder.outcome import BuildResult
from shardwright.builder.rejects import gather_listing
from shardwright.builder.stats import EncodeStats
from shardwright.builder.warnings import find_warnings
from shardwright.builder.write import Checked
from shardwright.columns.plan import Plan
from shardwright.columns.selection import parents_of
from shardwright.inspection.validation.dataset import judge_version, origin_of
from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError, counted
from shardwright.records.inputs import inputs_table, write_inputs
from shardwright.records.manifest import (
    CHANGES,
    LEAKS,
    MANIFEST,
    REJECTS,
    Counts,
    FeatureSummary,
    InputFile,
    Manifest,
    Split,
    read_manifest,
    store,
    write_manifest,
)
from shardwright.records.reading.problems import CRC_MISMATCH, describe_problems
from shardwright.records.schema import Schema
from shardwright.records.statistics import STATISTICS, FeatureStatistics, merge_statistics
from shardwright.records.tfds import store_descriptions
from shardwright.records.versions import TRIAL, advance_latest, latest_version, require_no_hold
from shardwright.settings.dataset import TRAIN
from shardwright.sources.images.classes import retired_labels


def publish_version(
    tally: EncodeStats,
    job: Job,
    plan: Plan,
    schema: Schema,
    shards: list[Checked],
    inputs: list[InputFile],
    reasons: list[str],
) -> BuildResult:
    is_trial = job.request.limit is not None
    target = posixpath.join(job.request.output, TRIAL if is_trial else job.version)
    manifest = make_manifest(tally, job, plan, schema, shards)
    try:
        if not _is_complete(job, target):
            manifest.files.append(write_inputs(job.folder, [inputs_table(inputs)]))
            _complete(job, plan, manifest, tally, shards, target)
    except (DataError, OSError):
        if not _is_complete(job, target):  # or else it took the files from under this one
            raise
    if job.request.staging.is_called_off(job.version) and latest_version(job.request.output) != job.version:
        raise DataError(f"The build was called off: something has cleared {job.request.staging.folder}.")
    result = describe(manifest, target, tally, job, plan, reasons, sum(not shard.is_reused for shard in shards))
    if not is_trial and not advance_latest(job.request.output, job.version):
        result.warnings.append("LATEST does not name this version: a build that started later has been published.")
    return result


def describe(
    manifest: Manifest, folder: str, tally: EncodeStats, job: Job, plan: Plan, reasons: list[str], written: int
) -> BuildResult:
    warnings, leaks = _warnings(job, plan, manifest, tally), list(tally.images.leaks())
    if leaks:
        first = " and ".join(f"{one['image']} in {one['split']}" for one in leaks[0]["images"][:3])
        warnings.append(
            f"Leak: {counted(len(leaks), 'image is', 'images are')} in more than one split with the same bytes, "
            f"such as {first}. The list: {folder}/{LEAKS}"
        )
    used = {binding.column for binding in plan.bindings.values()} | set(manifest.record_schema.dimensions)
    return BuildResult(
        version=manifest.version,
        path=folder,
        is_new=manifest.version == job.version,
        reasons=reasons,
        records={name: split.records for name, split in manifest.splits.items()},
        rejected=manifest.counts.rejected,
        filtered=manifest.counts.filtered,
        is_trial=job.request.limit is not None,
        shards={"written": written, "reused": len(manifest.shards) - written},
        changes=dict(sorted(tally.changes.counts.items())),
        leaks=len(leaks),
        left_out=sorted(tally.columns - used - {parent for name in used for parent in parents_of(name)}),
        passed_over=dict(sorted(tally.left_out.kinds.items())),
        warnings=warnings,
    )


def _warnings(job: Job, plan: Plan, manifest: Manifest, tally: EncodeStats) -> list[str]:
    return [*job.warnings, *plan.warnings, *find_warnings(tally, job.settings, plan, manifest)]


def _complete(job: Job, plan: Plan, manifest: Manifest, tally: EncodeStats, shards: list[Checked], target: str) -> None:
    manifest.files.append(gather_listing(tally.rejects, job.folder, REJECTS))
    leaks = list(tally.images.leaks())
    if job.settings.has_images:
        listed = "".join(json.dumps(leak) + "\n" for leak in leaks).encode()
        manifest.files += [gather_listing(tally.changes, job.folder, CHANGES), store(job.folder, LEAKS, listed)]
    if job.config_hashes:
        manifest.files.append(tally.ledger.write(job.folder))
    if job.settings.tfds:
        manifest.files += store_descriptions(job.folder, manifest)
    _require_sound(job, manifest, shards)
    pass_late_gates(job, manifest)
    from shardwright.builder.reporting import store_report  # which no other worker needs to load

    manifest.files += store_report(job, manifest, tally, _warnings(job, plan, manifest, tally), len(leaks), target)
    require_ids_of_latest(job, manifest)
    if job.request.limit is None:
        require_no_hold(job.request.output)
    write_manifest(job.folder, manifest)
    if job.request.limit is not None:
        _clear_trial(target)
    if job.folder != target:
        storage.move_folder(job.folder, target, last=MANIFEST)


def _is_complete(job: Job, target: str) -> bool:
    """Whether another attempt of this step got that far."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, DataError):
        return read_manifest(target).version == job.version
    return False


def _clear_trial(folder: str) -> None:
    if storage.list_names(folder) and not storage.is_file(posixpath.join(folder, MANIFEST)):
        raise ConfigError(f"A trial run is written to {folder}, which holds other files. Move them.")
    storage.delete(folder)


def make_manifest(tally: EncodeStats, job: Job, plan: Plan, schema: Schema, shards: list[Checked]) -> Manifest:
    settings = job.settings
    splits, statistics = {}, {}
    for name in dict.fromkeys([*settings.named_splits, *sorted(tally.records, key=lambda name: (name != TRAIN, name))]):
        own = sorted((checked for checked in shards if checked.split == name), key=lambda checked: checked.shard.file)
        splits[name] = Split(records=tally.records.get(name, 0), shards=[checked.shard for checked in own])
        statistics[name] = merge_statistics(STATISTICS.validate_json(checked.statistics) for checked in own)
    whole = merge_statistics(statistics.values())
    summaries = {
        name: FeatureSummary(
            inferred=plan.bindings[name].is_inferred,
            dates=plan.bindings[name].dates,
            present=own.present,
            largest_shape=own.largest_shape,
        )
        for name in schema.features
        for own in [whole.get(name, FeatureStatistics())]
    }
    return Manifest(
        name=settings.dataset_name,
        version=job.version,
        compression=settings.compression,
        schema=schema,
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
        retired_labels=retired_labels(job.context, plan.labels or {}),
        files=list(plan.files),
        statistics=statistics,
        config_hashes=list(job.config_hashes),
        input_columns=sorted(tally.columns),
        config=settings.model_dump(mode="json", exclude_defaults=True),
    )


def _require_sound(job: Job, manifest: Manifest, shards: list[Checked]) -> None:
    problems = judge_version(job.folder, manifest, [checked.report for checked in shards]).problems
    if problems:
        origin = origin_of(job.folder, manifest, problems[0])
        source = [f"The first of these records was made from {origin}."] if origin else []
        if origin and problems[0].message == CRC_MISMATCH:  # a large payload is read again for its shard
            source[0] += " If that input changed during the build, build again when nothing is writing to it."
        found = describe_problems(problems).splitlines()
        raise DataError(f"Validation found {counted(len(problems), 'problem')}:", *found, *source)
