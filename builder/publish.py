"""Writes the manifest, and publishes the version if validation found nothing."""

import contextlib
import posixpath
from collections.abc import Iterable, Iterator

from shardwright.builder.accept import Accepted
from shardwright.builder.gates import pass_late_gates, require_ids_of_latest
from shardwright.builder.outcome import BuildResult, Outcome, conclude
from shardwright.builder.run import PlannedRun, Run
from shardwright.builder.splits.identity import identified_by
from shardwright.builder.splits.leaks import Overlap, list_leaks
from shardwright.builder.validate import CheckedShard
from shardwright.builder.warnings import find_warnings, warn_of_new_strata
from shardwright.columns.selection import encoded_parts, parents_of
from shardwright.inspection.validation.dataset import judge_version, origin_of
from shardwright.inspection.validation.leaks import leak_warnings
from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError, counted
from shardwright.records.manifest import (
    MANIFEST,
    Counts,
    FeatureSummary,
    Manifest,
    Split,
    read_manifest,
    write_manifest,
)
from shardwright.records.reading.problems import CRC_MISMATCH, describe_problems
from shardwright.records.statistics import STATISTICS, FeatureStatistics, merge_statistics
from shardwright.records.tfds import store_descriptions
from shardwright.records.versions import TRIAL, advance_latest, latest_version, require_no_hold
from shardwright.settings.dataset import TRAIN
from shardwright.sources.images.classes import retired_labels

OTHER_REASON = "Some records have changed, by what the inputs say of them or by their splits."


def publish_version(
    items: Iterable[CheckedShard | Overlap], run: PlannedRun, accepted: Accepted
) -> Iterator[BuildResult]:
    shards, overlap, output = list[CheckedShard](), Overlap(), run.request.output
    for item in items:
        shards.append(item) if isinstance(item, CheckedShard) else overlap.merge(item)
    target, manifest = (
        posixpath.join(output, TRIAL if run.is_trial else run.version),
        make_manifest(shards, run, accepted),
    )
    try:
        if not _is_complete(run.version, target):
            _complete(manifest, shards, overlap, run, accepted, target)
    except (DataError, OSError):
        if not _is_complete(run.version, target):  # or else it took the files from under this one
            raise
    if run.request.staging.is_called_off(run.version) and latest_version(output) != run.version:
        raise DataError(f"The build was called off: something has cleared its folder in {run.request.staging.folder}.")
    result = describe(read_manifest(target), target, run, accepted, written=sum(not one.is_reused for one in shards))
    result.reasons = accepted.reasons or ([OTHER_REASON] if run.config_hashes else [])
    result.resumed, result.moved = accepted.stats.resumed, accepted.stats.moved
    if not run.is_trial and not advance_latest(output, run.version):
        result.warnings.append("LATEST does not name this version: a build that started later has been published.")
    yield result


def conclude_build(results: Iterable[BuildResult], run: Run) -> Iterator[BuildResult]:
    (result,) = results
    conclude(run.request, run.version, Outcome(result=result))
    yield result


def describe(manifest: Manifest, folder: str, run: PlannedRun, accepted: Accepted, *, written: int) -> BuildResult:
    warnings, stats = [*_warnings(manifest, run, accepted), *leak_warnings(manifest, folder)], accepted.stats
    bindings = [*run.plan.bindings.values(), *(run.plan.given.bindings.values() if run.plan.given else ())]
    used = {one for own in bindings for one in (encoded_parts(own.column) if own.rules else [own.column])}
    used.update(manifest.record_schema.dimensions)
    return BuildResult(
        version=manifest.version,
        path=folder,
        is_new=manifest.version == run.version,
        records={name: split.records for name, split in manifest.splits.items()},
        rejected=manifest.counts.rejected,
        filtered=manifest.counts.filtered,
        is_trial=run.is_trial,
        shards={"written": written, "reused": len(manifest.shards) - written},
        changes=dict(sorted(stats.changes.counts.items())),
        leaks=manifest.leaks.contents,
        leaked=manifest.leaked_shares,
        duplicates=manifest.duplicates,
        left_out=sorted(stats.columns - used - {parent for name in used for parent in parents_of(name)}),
        passed_over=dict(sorted(stats.left_out.kinds.items())),
        warnings=warnings,
    )


def _warnings(manifest: Manifest, run: PlannedRun, accepted: Accepted) -> list[str]:
    found = find_warnings(accepted.stats.columns, run.settings, run.plan, manifest)
    return [*run.warnings, *run.plan.warnings, *found, *warn_of_new_strata(run)]


def _complete(
    manifest: Manifest, shards: list[CheckedShard], overlap: Overlap, run: PlannedRun, accepted: Accepted, target: str
) -> None:
    from shardwright.builder.reporting import store_report  # which no other worker needs to load

    manifest.leaks, listed = list_leaks(overlap, run)
    manifest.files += listed
    if run.settings.tfds:
        manifest.files += store_descriptions(run.folder, manifest)
    _require_sound(run.folder, manifest, shards)
    if not run.is_trial:
        pass_late_gates(run.settings.gates, run.whole_previous, manifest)
    manifest.files += store_report(manifest, run, accepted, _warnings(manifest, run, accepted), target)
    if not run.is_trial:
        require_ids_of_latest(run.request.output, run.previous, manifest)
        require_no_hold(run.request.output)
    write_manifest(run.folder, manifest)
    if run.is_trial:
        _clear_trial(target)
    if run.folder != target:
        storage.move_folder(run.folder, target, last=MANIFEST)


def _is_complete(version: str, target: str) -> bool:
    """Whether another attempt of this step got that far."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, DataError):
        return read_manifest(target).version == version
    return False


def _clear_trial(folder: str) -> None:
    if storage.list_names(folder) and not storage.is_file(posixpath.join(folder, MANIFEST)):
        raise ConfigError(f"A trial run is written to {folder}, which holds other files. Move them.")
    storage.delete(folder)


def make_manifest(shards: list[CheckedShard], run: PlannedRun, accepted: Accepted) -> Manifest:
    settings, plan, schema, stats = run.settings, run.plan, accepted.schema, accepted.stats
    splits, statistics, found = {}, {}, sorted({one.split for one in shards}, key=lambda name: (name != TRAIN, name))
    for name in dict.fromkeys([*settings.named_splits, *found]):
        own = sorted((checked for checked in shards if checked.split == name), key=lambda checked: checked.shard.file)
        splits[name] = Split(records=sum(one.shard.records for one in own), shards=[one.shard for one in own])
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
        version=run.version,
        compression=settings.compression,
        schema=schema,
        summaries=summaries,
        counts=Counts(
            read=stats.read - stats.dropped,
            written=sum(s.records for s in splits.values()),
            rejected=stats.rejects.total,
            filtered=stats.filtered,
        ),
        duplicates=run.previous.duplicates if run.reuses and run.previous else stats.dropped,
        splits=splits,
        task=plan.task,
        labels=plan.labels,
        classes=plan.classes,
        retired_labels=retired_labels(run.context(), plan.labels or {}),
        files=[*plan.files, *run.files, *accepted.lineage.files],
        statistics=statistics,
        config_hashes=list(run.config_hashes),
        input_columns=sorted(stats.columns),
        identified_by=identified_by(run),
        identity_columns=sorted(stats.identity_columns),
        config=settings.model_dump(mode="json", exclude_defaults=True),
    )


def _require_sound(folder: str, manifest: Manifest, shards: list[CheckedShard]) -> None:
    problems = judge_version(folder, manifest, [checked.report for checked in shards]).problems
    if problems:
        origin = origin_of(folder, manifest, problems[0])
        source = [f"The first of these records was made from {origin}."] if origin else []
        if origin and problems[0].message == CRC_MISMATCH:  # a large payload is read again for its shard
            source[0] += " If that input changed during the build, build again when nothing is writing to it."
        found = describe_problems(problems).splitlines()
        raise DataError(f"Validation found {counted(len(problems), 'problem')}:", *found, *source)
