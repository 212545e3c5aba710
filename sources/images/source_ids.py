"""`image/source_id`: a number for each image that is unique, and the same in every version.

An image is known by its name and its context: its source, its split, and how many of that name came before it there.
Its id is the first of these: the one that it was published with; that of the only published image of its name that is
gone, since it has then moved; the input's own, which COCO's evaluation needs, if that is free; the lowest free one.
"""

import itertools
import posixpath
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardwright.columns.scratch_tables import TableRef, append_table, read_table, write_table
from shardwright.records import storage
from shardwright.records.dtypes import Array
from shardwright.records.errors import DataError
from shardwright.records.manifest import StoredFile
from shardwright.sources.context import ReadContext
from shardwright.sources.images.keys import TEXT, by_hash, read_keys, with_hashes
from shardwright.sources.images.repeats import find_repeats
from shardwright.sources.reader import Chunk

FILE = "source_ids.parquet"
REPEAT = -1  # in place of the id of an image that gives no record
_NONE = -2
_LARGEST_EXACT = 2**24  # in float32
_STEP = 1 << 16
_TABLE = pa.schema({"name": TEXT, "context": TEXT, "source_id": pa.int64()})


class NumberedImages(NamedTuple):
    chunks: list[Chunk]  # in order, each with its ids
    table: StoredFile  # which carries all ids ever given to the next version
    warnings: list[str]


def number_images(context: ReadContext, chunks: list[Chunk]) -> NumberedImages:
    """Of prescanned chunks. It holds one group of names at a time, and five bytes an image."""
    chunks = sorted(chunks, key=lambda chunk: chunk.number)
    keys = list(map(_table_of, chunks))
    published = _open_published(context)
    ids = np.full(sum(ref.rows for ref in keys), _NONE, np.int32)
    rows = len(ids) + (published.metadata.num_rows if published else 0)
    is_taken = np.zeros(max(rows, _LARGEST_EXACT) + 1, bool)

    matched = []
    for group in by_hash(context, _names(keys, published), rows):
        current, gone = _match(group)
        is_taken[group["source_id"].drop_null().to_numpy()] = True
        ids[current["position"].to_numpy()] = current["source_id"].fill_null(_NONE).to_numpy()
        matched.append(write_table(context.new_scratch("image-keys"), pa.concat_tables([current, gone])))
    _give_own_ids(keys, ids, is_taken)
    _give_free_ids(ids, is_taken)
    table = _write_table(context.folder, matched, ids)

    warnings = []
    if ids.max(initial=0) > _LARGEST_EXACT:
        warnings.append(
            f"Source ids go up to {ids.max():,}. They are unique, but past {_LARGEST_EXACT:,} they are not exact in "
            "float32, which some evaluators turn `image/source_id` into. Read it as an integer."
        )
    for position in find_repeats(context, keys) if keys else ():
        ids[position] = REPEAT
    parts = np.split(ids, np.cumsum([ref.rows for ref in keys], dtype=int))
    with storage.create(path := context.new_scratch("source-ids")) as stream:
        refs = [append_table(stream, path, pa.table({"source_id": part})) for part in parts[:-1]]
    numbered = [replace(chunk, image_table=ref) for chunk, ref in zip(chunks, refs, strict=True)]
    return NumberedImages(numbered, table, warnings)


def ids_of(chunk: Chunk) -> list[int]:
    return list(read_table(_table_of(chunk))["source_id"].to_pylist())


def _table_of(chunk: Chunk) -> TableRef:
    assert chunk.image_table is not None
    return chunk.image_table


def _open_published(context: ReadContext) -> pq.ParquetFile | None:
    stored = next((file for file in context.previous.files if file.file == FILE), None) if context.previous else None
    if stored is None:
        return None
    path = posixpath.join(str(context.previous_folder), FILE)
    if not storage.is_file(path) or storage.checksum(path) != stored.checksum:
        raise DataError(
            f"{path} is missing or damaged, so the images' source ids cannot be carried over. "
            "Restore it, or delete the dataset's LATEST to start afresh."
        )
    return pq.ParquetFile(storage.open_file(path))


def _names(keys: list[TableRef], published: pq.ParquetFile | None) -> Iterator[pa.Table]:
    """A published image has no position, and a current one no id. Its context is not yet counted."""
    for table in itertools.chain([_TABLE.empty_table()], published.iter_batches(_STEP) if published else ()):
        table = pa.table(table).cast(_TABLE).append_column("position", pa.nulls(len(table), pa.int64()))
        yield with_hashes(table, "name")
    for table in read_keys(keys):
        columns = [table["name"], table["scope"], pa.nulls(len(table), pa.int64())]
        own = pa.table(columns, schema=_TABLE).append_column("position", table["position"])
        yield with_hashes(own, "name")


def _match(group: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The current images, with the ids that they take from published ones. And the published ones that are left."""
    is_current = group["position"].is_valid()
    current, published = group.filter(is_current), group.filter(pc.invert(is_current))
    counts = pa.array(_count_earlier(_joined(current["context"], "/", current["name"]))).cast(TEXT)
    current = current.set_column(1, "context", _joined(current["context"], "#", counts))
    origins = _find(*(_joined(table["context"], "/", table["name"]) for table in (current, published)))

    gone, new = np.setdiff1d(np.arange(len(published)), origins), np.flatnonzero(origins < 0)
    names = published["name"].take(gone)
    heirs, firsts = _find(names, current["name"].take(new)), _find(names, names)
    has_moved = (heirs >= 0) & (np.bincount(firsts)[firsts] == 1)
    origins[new[heirs[has_moved]]] = gone[has_moved]
    ids = published["source_id"].take(pa.array(origins, mask=origins < 0))
    return current.set_column(2, "source_id", ids), published.take(gone[~has_moved])


def _joined(first: pa.Array, between: str, second: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(first, second, pa.scalar(between, TEXT))


def _find(values: pa.Array, among: pa.Array) -> Array:
    """Where each first stands, or -1."""
    return np.array(pc.index_in(values, among).fill_null(-1), np.int64)


def _count_earlier(values: pa.Array) -> Array:
    """For each, how many equal ones stand before it."""
    firsts = _find(values, values)
    order = np.argsort(firsts, kind="stable")
    counts = np.empty_like(order)
    counts[order] = np.arange(len(order)) - np.searchsorted(firsts[order], firsts[order])
    return counts


def _give_own_ids(keys: list[TableRef], ids: Array, is_taken: Array) -> None:
    for table in read_keys(keys):
        table = table.filter(pc.match_substring_regex(table["original_id"], r"^[0-9]{1,8}$"))
        positions, wanted = table["position"].to_numpy(), table["original_id"].cast(pa.int64()).to_numpy()
        is_open = (ids[positions] == _NONE) & (wanted <= _LARGEST_EXACT)
        wanted, firsts = np.unique(wanted[is_open], return_index=True)
        is_free = ~is_taken[wanted]
        ids[positions[is_open][firsts[is_free]]] = wanted[is_free]
        is_taken[wanted] = True


def _give_free_ids(ids: Array, is_taken: Array) -> None:
    steps = (start + np.flatnonzero(~is_taken[start : start + _STEP]) for start in range(1, len(is_taken), _STEP))
    free = itertools.chain.from_iterable(step.tolist() for step in steps)
    for start in range(0, len(ids), _STEP):
        lacking = start + np.flatnonzero(ids[start : start + _STEP] == _NONE)
        ids[lacking] = np.fromiter(free, np.int32, len(lacking))


def _write_table(folder: str, matched: list[TableRef], ids: Array) -> StoredFile:
    path = posixpath.join(folder, FILE)
    with storage.create(path) as stream, pq.ParquetWriter(stream, _TABLE, store_schema=False) as writer:
        for group in map(read_table, matched):
            own = ids[group["position"].drop_null().to_numpy()]  # the current images come first
            column = np.concatenate([own, group["source_id"][len(own) :].to_numpy()])
            writer.write_table(pa.table([group["name"], group["context"], column], schema=_TABLE))
    return StoredFile(file=FILE, bytes=storage.size(path), checksum=storage.checksum(path))
