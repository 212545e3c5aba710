"""Adds the columns that paths give, and keeps the records that `where` and `last` ask for."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from shardwright.columns.batch import CELL, NOTHING, OBJECTS, Batch
from shardwright.columns.numerals import respell
from shardwright.columns.selection import Selection
from shardwright.columns.texts import canonical, distinct_texts, texts_of, without_nans
from shardwright.records.dtypes import Array
from shardwright.records.encoding.column import Column
from shardwright.records.names import composed
from shardwright.settings.spellings import as_list
from shardwright.sources.context import ReadContext
from shardwright.sources.files.path_fields import Fields

_TRUTHS = {True: ("true", "yes", "on", "1"), False: ("false", "no", "off", "0")}  # YAML reads all but 1 and 0 as one


def add_path_fields(batch: Batch, selection: Selection) -> None:
    """A record's own column of the same name comes first."""
    by_name: dict[str, list[str | None]] = defaultdict(lambda: [None] * len(batch.origins))
    for number, origin in enumerate(batch.origins):
        for name, value in origin.fields:
            by_name[name][number] = value
    for name, values in by_name.items():
        if not selection.wants(name) and not selection.keeps_records:
            batch.skipped.add(name)
            continue
        lacks = np.array([value is not None for value in values])[batch.origin_of]
        for part in batch.columns.get(name, []):
            lacks[part.rows] = False
        cells = pa.array([(value or "").encode() for value in values], pa.large_binary())
        column = Column.uniform(CELL, np.flatnonzero(lacks), cells.take(batch.origin_of[lacks]))
        batch.columns.setdefault(name, []).append(column)


def choose_records(batch: Batch, context: ReadContext) -> Batch:
    source = context.settings.source
    if not source.where and not context.prescan.newest:
        return batch
    is_chosen = np.ones(len(batch), bool)
    for name, wanted in source.where.items():
        is_chosen &= _has_value(batch, name, as_list(wanted))
    for name in source.last:
        if (newest := context.prescan.newest.get((context.source_number, name))) is not None:
            texts = texts_of(batch, name)
            is_chosen &= texts.each([canonical(text) in newest for text in texts.distinct], False)
    # A record that could not be read is a reject: it may well have been wanted.
    unread = [fault.position for fault in batch.faults if fault.feature is None]
    for name in (*source.where, *source.last) if unread else ():
        is_chosen[np.array(unread)[texts_of(batch, name).codes[unread] < 0]] = True
    chosen = batch.select(is_chosen)
    source_hashes, counts = np.unique(batch.source_hashes[~is_chosen], return_counts=True)
    chosen.filtered = batch.filtered + Counter(dict(zip(source_hashes.tolist(), counts.tolist(), strict=True)))
    return chosen


def may_be_chosen(fields: Fields, context: ReadContext) -> bool:
    """Whether `where` can keep a record of a file, going by its path."""
    where = context.settings.source.where
    return all(any(matches(text, one) for one in as_list(where[name])) for name, text in fields if name in where)


def _has_value(batch: Batch, name: str, options: list[Any]) -> Array:
    """A list has a value if any of its items is that value."""
    has_value = np.full(len(batch), None in options)
    for given in batch.columns.get(name, []):
        part = without_nans(given)
        has_value[part.rows] = False
        if part.dtype not in (NOTHING, OBJECTS):
            texts, indices = distinct_texts(part)
            is_match = np.array([any(matches(text, option) for option in options) for text in texts], bool)[indices]
            is_match = is_match if part.holes is None else is_match & ~part.holes
            has_value[part.rows[part.entries_of(np.flatnonzero(is_match))]] = True
    return has_value


def matches(text: str, wanted: Any) -> bool:
    if isinstance(wanted, bool):
        return text.strip().lower() in _TRUTHS[wanted]
    if isinstance(wanted, int | float):
        try:
            return int(text) == wanted if text.strip().isdecimal() else float(respell(text)) == wanted
        except ValueError:
            return False
    if not isinstance(wanted, str):
        return False
    return composed(text.strip()) == composed(wanted.strip()) or text == canonical(wanted) == wanted.removesuffix(".0")
