"""`stratify_by`: gives the identities that have no split yet to those that each class still lacks.

The groups count their classes, one task shares out what each class needs among them, and each group fills its quotas.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from shardwright.builder.run import PlannedRun
from shardwright.builder.shuffle.keys import fractions_of
from shardwright.builder.splits.joining import NEW, NONE, Hashed, Join, Moves, arrays, find, labels_of, ranks, take
from shardwright.builder.stats import EncodeStats
from shardwright.columns.scratch_tables import positions_by_label, read_table, write_table
from shardwright.records.dtypes import Array
from shardwright.records.errors import ConfigError, DataError, suggest

MOST_CLASSES = 100_000
_BY_STRATUM = pa.schema({"stratum": pa.uint64(), "counts": pa.list_(pa.int64())})  # by split


def count_strata(table: pa.Table, splits: Array, group: int, join: Join) -> Iterator[Hashed]:
    """The last count is of the records that have no split."""
    strata, labels = np.unique(table["stratum"].to_numpy(), return_inverse=True)
    counts = np.zeros((len(strata), len(join.assigned) + 1), np.int64)
    np.add.at(counts, (labels, splits), 1)
    for name, own in (("counts", _table_of(strata, counts)), ("open", table.filter(splits == NONE))):
        yield Hashed(name, group, write_table(join.run.new_scratch("splits"), own))


def share_out(parts: Iterable[Hashed], run: PlannedRun, stats: EncodeStats | None) -> Iterator[Hashed]:
    join, parts, column = Join(run, stats), sorted(parts, key=lambda one: one.group), run.settings.stratify_by
    width, counted = len(join.assigned), [one for one in parts if one.table == "counts"]
    strata, counts = np.zeros(0, np.uint64), np.zeros((0, width + 1), np.int64)
    for one in counted:
        own, more = _arrays_of(read_table(one.ref), width + 1)
        strata, labels = np.unique(np.concatenate([strata, own]), return_inverse=True)
        counts, before = np.zeros((len(strata), width + 1), np.int64), counts
        np.add.at(counts, labels, np.concatenate([before, more]))
        if len(strata) > MOST_CLASSES:
            raise DataError(f"`stratify_by` needs classes, and {column} has over {MOST_CLASSES:,} values.")
    if strata.tolist() == [0]:
        hint = suggest(str(column), sorted(join.stats.columns - {column}))
        raise ConfigError(f"`stratify_by` names {column!r}, for which no record has a value. {hint}")

    ties = np.column_stack([fractions_of(strata, f"tie {name} {run.settings.seed}") for name in join.assigned])
    lacking = np.maximum(counts.sum(axis=1, keepdims=True) * join.shares - counts[:, :-1], 0)
    needs = _apportion(counts[:, -1], lacking, ties)
    exact = _exactly(counts[:, -1], lacking)
    if ((due := exact.sum(axis=0)) >= 2)[np.abs(needs.sum(axis=0) - due) >= due / 2].any():
        # Small classes would all round the same way, so they take turns. Their hashes are in no order.
        bounds = np.cumsum(exact, axis=1) + (np.arange(len(strata))[:, None] + 0.5) / len(strata)
        needs = np.diff(np.floor(bounds).astype(np.int64), axis=1, prepend=0)
    for one in counted:
        own, more = _arrays_of(read_table(one.ref), width + 1)
        at = strata.searchsorted(own)
        needs[at] -= (quotas := _apportion(more[:, -1], needs[at], ties[at]))
        yield Hashed("quotas", one.group, write_table(run.new_scratch("splits"), _table_of(own, quotas)))
    yield from (one for one in parts if one.table == "open")


def fill_quotas(group: Iterable[Hashed], run: PlannedRun, stats: EncodeStats | None) -> Iterator[Moves]:
    join, (_, (table, given)) = Join(run, stats), take(group, open=NEW, quotas=_BY_STRATUM)
    strata, quotas = _arrays_of(given, len(join.assigned))
    identity, stratum = arrays(table, "identity", "stratum")
    classes, draws = find(stratum, strata), fractions_of(identity, f"stratum {run.settings.seed}")
    labels, count = labels_of(identity)
    is_alone, splits = np.bincount(labels, minlength=count)[labels] == 1, np.zeros(len(table), np.int16)

    # The largest first, while there is room for them. Each goes where it overflows least, and among those by its draw.
    several = np.flatnonzero(~is_alone)
    members = [several[own] for _, own in positions_by_label(identity[several])]
    for own in sorted(members, key=len, reverse=True):
        present, sizes = np.unique(classes[own], return_counts=True)
        room = np.maximum(quotas[present], 0)
        overflow = np.maximum(sizes[:, None] - room, 0).sum(axis=0)
        bounds = np.cumsum(np.where(overflow == overflow.min(), room.sum(axis=0) + 1e-3 * join.shares, 0))
        splits[own] = split = min(bounds.searchsorted(draws[own[0]] * bounds[-1], side="right"), len(bounds) - 1)
        quotas[present, split] -= sizes

    left = _apportion(np.bincount(classes[is_alone], minlength=len(strata)), np.maximum(quotas, 0), 0)
    turns = ranks(stratum[is_alone], draws[is_alone]).astype(np.int64)
    splits[is_alone] = (turns[:, None] >= np.cumsum(left, axis=1)[classes[is_alone]]).sum(axis=1)
    yield from join.move(table, splits)


def _apportion(totals: Array, weights: Array, ties: Array | float) -> Array:
    """Divides each total in the proportions of its row of weights, by the largest remainders."""
    exact = _exactly(totals, weights)
    whole = np.floor(exact + 1e-9).astype(np.int64)
    places = np.argsort(np.argsort(whole - exact - 1e-6 * ties, axis=1, kind="stable"), axis=1)
    return whole + (places < (totals - whole.sum(axis=1))[:, None])


def _exactly(totals: Array, weights: Array) -> Array:
    return totals[:, None] * weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)


def _table_of(strata: Array, counts: Array) -> pa.Table:
    return pa.table([strata, pa.FixedSizeListArray.from_arrays(counts.ravel(), counts.shape[1])], _BY_STRATUM)


def _arrays_of(table: pa.Table, width: int) -> tuple[Array, Array]:
    return table["stratum"].to_numpy(), table["counts"].combine_chunks().flatten().to_numpy().reshape(-1, width).copy()
