"""Lists that a table holds as JSON in its cells."""

import json
from collections.abc import Iterable
from dataclasses import replace

import pyarrow.compute as pc

from shardwright.columns.batch import CELL, Batch, Fault
from shardwright.columns.from_objects import add_values
from shardwright.settings.dataset import Settings


def with_declared_lists(batch: Batch, settings: Settings) -> Batch:
    specs = (settings.features or {}).items()
    return with_lists(batch, (spec.source_column(name) for name, spec in specs if spec.shape or spec.ragged))


def with_lists(batch: Batch, columns: Iterable[str]) -> Batch:
    """A batch in which the cells of these columns are parsed, where they are lists."""
    for name in columns:
        if any(part.dtype == CELL for part in batch.columns.get(name, ())):
            batch = replace(batch, columns=dict(batch.columns), faults=list(batch.faults))
            _parse(batch, name)
    return batch


def _parse(batch: Batch, name: str) -> None:
    rest, entries = [], []
    for part in batch.columns[name]:
        if part.dtype != CELL:
            rest.append(part)
            continue
        is_list = pc.match_substring_regex(part.values, r"^\s*\[").to_numpy(zero_copy_only=False)
        rest.append(part.where(~is_list))
        lists = part.where(is_list)
        for row, text in zip(lists.rows.tolist(), lists.values.to_pylist(), strict=True):
            try:
                entries.append((row, json.loads(text)))
            except (ValueError, RecursionError):
                message = f"is {text[:60].decode(errors='replace')!r}. Write a list as JSON, such as [1, 2]."
                batch.faults.append(Fault(row, name, "not a list", message))
    batch.columns[name] = rest
    add_values(batch, name, entries)
