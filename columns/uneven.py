"""Lists whose rows differ in length. A batch holds them beside their column: flat, with the rows' lengths by depth."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count, takewhile
from typing import Any

import numpy as np

from shardwright.columns.batch import CARRIED, Batch, Fault
from shardwright.columns.selection import exclusion
from shardwright.records.encoding.column import Column

UNEVEN = (
    "uneven lists",
    "has nested lists of different lengths, so it has no shape. Correct it, or give the feature `ragged: true`, "
    "with a `shape` such as [null, null] if records differ in depth.",
)
_PREFIX = 2 * CARRIED


def null_row(column: str) -> tuple[str, str]:
    remedy = f"Write a list there, such as [], or leave the column out with {exclusion(column)}."
    return UNEVEN[0], f"has a null or a single value in place of a nested list. {remedy}"


def flat_name(column: str) -> str:
    return _PREFIX + column


def lengths_name(column: str, depth: int) -> str:
    return f"{_PREFIX}{column}{CARRIED}{depth}"


def is_hidden(name: str) -> bool:
    return name.startswith(_PREFIX)


def uneven_names(batch: Batch) -> list[str]:
    return [name[len(_PREFIX) :] for name in batch.columns if is_hidden(name) and name.count(CARRIED) == 2]


def lengths_of(batch: Batch, column: str) -> list[list[Column]]:
    """From depth 1."""
    names = takewhile(batch.columns.__contains__, (lengths_name(column, depth) for depth in count(1)))
    return [batch.columns[name] for name in names]


def without_uneven_faults(faults: list[Fault]) -> list[Fault]:
    return [fault for fault in faults if (fault.reason, fault.message) != UNEVEN]


def take_apart(value: Any, rank: int) -> tuple[Any, list[list[int]]] | None:
    """The values end to end, and the rows' lengths. None if some value is not as deep as the others."""
    items, lengths = list(value), list[list[int]]()
    while items and all(map(_is_row, items)) and len(lengths) + 1 < rank:
        lengths.append(list(map(len, items)))
        if all(getattr(row, "ndim", 0) == 1 and row.dtype == items[0].dtype for row in items):
            return np.concatenate(items), lengths
        items = list(chain.from_iterable(items))
    return None if any(map(_is_row, items)) else (items, lengths)


def put_together(items: Any, lengths: list[Any]) -> list[Any]:
    for sizes in reversed(lengths):
        items = [items[end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
    return items


def flatten_even(column: Column, rank: int) -> Iterator[Column]:
    """A column of arrays in the same form: the values, and then the lengths at each depth."""
    shapes, ones = np.maximum(column.shapes, 0), np.ones(len(column.rows), np.int64)
    yield replace(column, shapes=shapes.prod(axis=1, keepdims=True), ranks=ones)
    for depth in range(1, rank):
        rows = shapes[:, :depth].prod(axis=1)
        yield Column("int64", column.rows, np.repeat(shapes[:, depth], rows), rows[:, None], ones)


def _is_row(item: Any) -> bool:
    return type(item) in (list, tuple) or (isinstance(item, np.ndarray) and item.ndim > 0)
