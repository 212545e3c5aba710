"""Drafts for Parquet, CSV, JSON Lines and TFRecord files."""

import contextlib
import itertools
import json
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.pipeline.starting.drafts import Draft, Listing, common_folder, group_by, splits_of
from shardwright.pipeline.starting.named_files import with_named_files
from shardwright.records import storage
from shardwright.records.errors import some_of
from shardwright.records.foreign.files import choose_tfrecords, is_dataset
from shardwright.records.names import SPLIT_WORD
from shardwright.records.storage.finding import natural_order
from shardwright.transforms.columns import from_arrow
from shardwright.transforms.sources import reader_class
from shardwright.transforms.sources.decoding import start_of
from shardwright.transforms.sources.dialect import find_dialect, fold_name, table_of

_ROWS = 20


class _Start(NamedTuple):
    """What the start of a table shows."""

    columns: Hashable  # equal for tables that go together
    rows: list[dict[str, Any]]
    schema: Any = ()


def table_drafts(listing: Listing) -> Iterator[list[Draft]]:
    for name, (kind, look) in _TABLES.items():
        suffixes, alike = reader_class(name).suffixes, dict[Hashable, tuple[_Start, list[str]]]()
        for files in listing.families(listing.ending(*suffixes)):
            start = look(files[0])
            alike.setdefault(start.columns, (start, []))[1].extend(files)
        for start, together in alike.values():
            for files in _named_splits_apart(together):
                draft = Draft(kind, {"format": name, "path": listing.spell_splits(files, suffixes)}, files)
                draft = _with_split_column(_fit_types(draft, start.schema), start.rows)
                yield with_named_files(
                    draft,
                    {split: look(own[0]).rows for split, own in splits_of(files).items()} or {"": look(files[0]).rows},
                    listing,
                )


def _named_splits_apart(files: list[str]) -> Iterable[list[str]]:
    """Beside train.csv, an all.csv or a sample_submission.csv is not more of the same."""
    root = len(common_folder(files))
    return group_by(sorted(files, key=natural_order), lambda file: bool(SPLIT_WORD.search(file[root:]))).values()


def tfrecord_drafts(listing: Listing, others: list[str]) -> Iterator[list[Draft]]:
    """`others` are the files of no other format."""
    if listing.is_whole and is_dataset(listing.root):
        yield [Draft("a dataset", {"format": "tfrecord", "path": listing.spell(listing.root)}, listing.files)]
        return
    for files in listing.families(choose_tfrecords(others)[0]):
        yield [Draft("TFRecords", {"format": "tfrecord", "path": listing.spell_splits(files, ("",))}, files)]


def first_cells(path: str) -> list[list[str]]:
    return table_of(start := start_of(path), find_dialect(start))[:_ROWS]


def is_json_lines(start: str) -> bool:
    return len(_objects(start)) > 1


def _objects(start: str) -> list[dict[str, Any]]:
    values = []
    with contextlib.suppress(ValueError, RecursionError):
        for line in itertools.islice(filter(str.strip, start.split("\n")), _ROWS):
            values.append(json.loads(line))
    return [value for value in values if isinstance(value, dict)]


def _look_at_lines(path: str) -> _Start:
    rows = _objects(start_of(path))
    return _Start(frozenset(key for row in rows for key in row), rows)


def _look_at_csv(path: str) -> _Start:
    header, *rows = first_cells(path) or [[]]
    return _Start(frozenset(map(fold_name, header)), [dict(zip(header, row, strict=False)) for row in rows])


def _look_at_parquet(path: str) -> _Start:
    with contextlib.suppress(pa.ArrowException, OSError), storage.open_arrow(path) as stream:  # the trial will say why
        schema = (parquet := pq.ParquetFile(stream)).schema_arrow
        texts = [one.name for one in schema if one.type in (pa.string(), pa.large_string())]
        rows = [
            row
            for batch in itertools.islice(parquet.iter_batches(_ROWS, columns=texts), 1)
            for row in batch.to_pylist()
        ]
        return _Start(frozenset(schema.names), rows, schema)
    return _Start(path, [])


_TABLES: dict[str, tuple[str, Callable[[str], _Start]]] = {
    "parquet": ("Parquet", _look_at_parquet),
    "csv": ("CSV", _look_at_csv),
    "jsonl": ("JSON Lines", _look_at_lines),
}


def _fit_types(draft: Draft, schema: Any) -> Draft:
    """Settles the columns that inference refuses."""
    columns = [one for field in schema for one in from_arrow.describe_type(field.name, field.type)]
    if lost := {name: kind for name, kind, _ in columns if from_arrow.dtype_name(kind) is None}:
        names = some_of(f"{name} ({kind})" for name, kind in lost.items())
        draft = draft.setting("exclude", list(lost), f"Left out, as no dtype holds them: {names}.")
    return draft


def _with_split_column(draft: Draft, rows: list[dict[str, Any]]) -> Draft:
    for column in rows[0] if rows and not isinstance(draft.source["path"], dict) else ():
        if all(SPLIT_WORD.fullmatch(str(row.get(column))) for row in rows):
            return draft.setting("splits", {"column": column}, f"The column {column} gives the splits.")
    return draft
