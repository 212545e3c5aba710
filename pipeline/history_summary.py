"""The results of `versions`, `diff`, `rollback` and `prune` as people read them."""

import json
import shlex
from collections.abc import Sequence

from shardwright.pipeline.tables import table
from shardwright.records.errors import counted, some_of
from shardwright.records.history.diff import Difference
from shardwright.records.history.listing import History, Version
from shardwright.records.history.prune import Pruning
from shardwright.records.history.rollback import Rollback


def describe_history(history: History) -> str:
    rows = [["LATEST" * one.is_latest, one.version, *_contents(one)] for one in history.versions]
    return "\n".join([history.path, *table(rows), *([_how_to_release(history.path)] if history.is_held else [])])


def describe_rollback(rollback: Rollback) -> str:
    if not rollback.is_held:
        return f"The next build is published again. Until then LATEST names {rollback.version}."
    return f"LATEST now names {rollback.version}, and no longer {rollback.previous}.\n{_how_to_release(rollback.path)}"


def describe_pruning(pruning: Pruning) -> str:
    verb = "Would delete" if pruning.is_dry_run else "Deleted"
    lines = [f"{verb} {counted(len(pruning.deleted), 'version')} of {_size(pruning.bytes)}. {len(pruning.kept)} kept."]
    lines += [f"  {name}" for name in pruning.deleted]
    if pruning.leftovers:
        lines += [f"{verb} what failed or dead builds left:", *(f"  {path}" for path in pruning.leftovers)]
    return "\n".join(lines)


def describe_difference(difference: Difference) -> str:
    counts = difference.records | {f"({name})": pair for name, pair in difference.counts.items()}
    sections = {
        "Inputs": [[f"{len(paths):,} {how}", some_of(paths, 5)] for how, paths in difference.inputs.items() if paths],
        "Records": [[name, _arrow(pair), f"{(pair[1] or 0) - (pair[0] or 0):+,}"] for name, pair in counts.items()],
        "Schema": [[one.feature, one.change, "breaks readers" * one.breaks_readers] for one in difference.schema],
        "Class ids": [
            [feature, name, _arrow(pair)] for feature, own in difference.classes.items() for name, pair in own.items()
        ],
        "Drift": [[one.feature, one.of, f"{one.distance:.1%}", one.detail] for one in difference.statistics],
        "Config": [[key, _arrow(pair)] for key, pair in difference.config.items()],
    }
    lines = [f"From {difference.paths[0]}", f"to   {difference.paths[1]}"]
    lines += [line for title, rows in sections.items() if rows for line in (title, *table(rows))]
    return "\n".join(
        [*lines, "Their inputs, counts, schemas, classes and configs are the same."] if difference.is_same else lines
    )


def _contents(version: Version) -> list[str]:
    if version.problem:
        return ["", "", version.problem]
    records = ", ".join(f"{name} {count:,}" for name, count in version.records.items())
    return [
        _size(version.bytes),
        counted(version.shards, "shard"),
        records + f", rejected {version.rejected:,}" * bool(version.rejected),
    ]


def _arrow(pair: Sequence[object]) -> str:
    return " -> ".join("none" if one is None else f"{one:,}" if type(one) is int else json.dumps(one) for one in pair)


def _size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


def _how_to_release(root: str) -> str:
    return f"Builds are refused until you run: shardwright rollback {shlex.quote(root)} --release"
