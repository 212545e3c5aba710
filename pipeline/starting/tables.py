"""Drafts for Parquet, CSV, JSON Lines and TFRecord files."""

import contextlib
import csv
import io
import itertools
import json
import posixpath
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.pipeline.starting.drafts import Draft, Listing, common_folder
from shardwright.records import storage
from shardwright.records.errors import some_of
from shardwright.records.foreign.files import choose_tfrecords, is_dataset
from shardwright.records.storage.finding import natural_order
from shardwright.records.validation.inflating import Decompressed
from shardwright.transforms.columns import from_arrow
from shardwright.transforms.detection.finder import IMAGE_SUFFIXES
from shardwright.transforms.sources import reader_class
from shardwright.transforms.sources.csv import guess_delimiter
from shardwright.transforms.sources.decoding import marked_encoding

_START_BYTES, _ROWS = 1 << 16, 20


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
        for start, files in alike.values():
            source = {"format": name, "path": listing.spell_splits(sorted(files, key=natural_order), suffixes)}
            draft = _fit_types(Draft(kind, source, files), start.schema)
            yield [*_with_named_files(draft, start.rows, listing), draft]


def tfrecord_drafts(listing: Listing, others: list[str]) -> Iterator[list[Draft]]:
    """`others` are the files of no other format."""
    if listing.is_whole and is_dataset(listing.root):
        yield [Draft("a dataset", {"format": "tfrecord", "path": listing.spell(listing.root)}, listing.files)]
        return
    for files in listing.families(choose_tfrecords(others)[0]):
        yield [Draft("TFRecords", {"format": "tfrecord", "path": listing.spell_splits(files, ("",))}, files)]


def start_of(path: str) -> str:
    """Enough of a text to tell its format, however faulty it is."""
    buffer = memoryview(bytearray(_START_BYTES))
    with storage.open_file(path) as stream:
        is_packed = stream.read(2) == b"\x1f\x8b"
        stream.seek(0)
        start = bytes(buffer[: Decompressed(stream, "gzip" if is_packed else "none").readinto(buffer)])  # type: ignore[arg-type]
    return start.decode(marked_encoding(start) or "utf-8", errors="replace")


def first_cells(path: str) -> list[list[str]]:
    text = start_of(path).lstrip("\r\n")
    with contextlib.suppress(csv.Error):
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=guess_delimiter(text.encode()))
        return list(itertools.islice(filter(None, rows), _ROWS))
    return []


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
    return _Start(frozenset(header), [dict(zip(header, row, strict=False)) for row in rows[:-1] or rows])


def _look_at_parquet(path: str) -> _Start:
    with contextlib.suppress(pa.ArrowException, OSError), storage.open_arrow(path) as stream:  # the trial will say why
        schema = (parquet := pq.ParquetFile(stream)).schema_arrow
        texts = [one.name for one in schema if from_arrow.dtype_name(one.type) == "string"]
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
    odd = {name: kind for name, kind, _ in columns if from_arrow.dtype_name(kind) is None}
    times: dict[str, Any] = {name: {} for name, kind in odd.items() if pa.types.is_timestamp(kind)}
    if times:
        draft = draft.setting("features", times, f"The timestamps {some_of(times)} are stored as ISO 8601 text.")
        draft = draft.setting("other_columns", "keep")
    if lost := {name: kind for name, kind in odd.items() if name not in times}:
        names = some_of(f"{name} ({kind})" for name, kind in lost.items())
        draft = draft.setting("exclude", list(lost), f"Left out, as no dtype holds them: {names}.")
    return draft


def _with_named_files(draft: Draft, rows: list[dict[str, Any]], listing: Listing) -> Iterator[Draft]:
    features: dict[str, Any] = {}
    for column in rows[0] if rows else ():
        names = [str(row.get(column) or "") for row in rows]
        is_images = all(name.lower().endswith(IMAGE_SUFFIXES) for name in names)
        is_linked = (is_images or all(name.endswith(".npy") for name in names)) and column.isidentifier()
        if is_linked and (folder := _folder_with(names, common_folder(draft.files), listing)):
            template = posixpath.join(listing.spell(folder).replace("{", "{{").replace("}", "}}"), f"{{{column}}}")
            features[f"{column}_content"] = {"file": template} | ({"dtype": "bytes"} if is_images else {})
    if features:
        remark = "The files that the table names are stored too."
        linked = draft.setting("features", draft.settings.get("features", {}) | features, remark)
        named = listing.ending(".npy", *IMAGE_SUFFIXES)
        yield replace(linked.setting("other_columns", "keep"), files=draft.files + named)


def _folder_with(names: list[str], own: str, listing: Listing) -> str | None:
    elsewhere = [file.removesuffix(f"/{names[0]}") for file in listing.files if file.endswith(f"/{names[0]}")]
    for folder in [own, *elsewhere[:5], f"{own}/images"]:
        if 2 * sum(storage.is_file(f"{folder}/{name}") for name in names) > len(names):
            return folder
    return None
