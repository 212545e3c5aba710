"""What tells images apart: a table for each chunk, and the way to compare all of them with few in memory."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from shardwright.columns.scratch_tables import TableRef, count_groups, read_joined, read_tables, write_groups
from shardwright.records.dtypes import Array
from shardwright.records.names import encodable
from shardwright.settings.source_spec import SourceSpec
from shardwright.sources.context import ReadContext
from shardwright.sources.images.annotations import AnnotatedImage
from shardwright.sources.source_hash import hash_values

TEXT = pa.large_string()
_ROWS_A_READ = 4096
_KEYS = pa.schema(
    {
        "name": TEXT,
        "scope": TEXT,  # its source and its split, which tell images of one name apart
        "original_id": TEXT,
        "place": pa.large_binary(),  # which image it is about; null if it may not end up as that image's record
        "file": TEXT,  # of the annotation
        "boxes": pa.uint64(),  # a hash
    }
)


def make_keys(images: list[AnnotatedImage], source: SourceSpec, source_number: int) -> pa.Table:
    # These may leave a repeat out later, so such a source is not held to one record an image.
    are_chosen = source.where or source.last or source.preprocess
    columns = [
        [encodable(image.name) for image in images],
        [f"{source_number}/{image.split or ''}" for image in images],
        [encodable(image.original_id or "") for image in images],
        [None if are_chosen or image.rejection else image.place.encode(errors="surrogatepass") for image in images],
        [encodable(image.origin.file) for image in images],
        [hash_values([(box.label, box.corners or box.numbers) for box in image.boxes]) for image in images],
    ]
    return pa.table(columns, schema=_KEYS)


def read_keys(refs: list[TableRef]) -> Iterator[pa.Table]:
    """With each image's position among all."""
    start = 0
    for table in read_tables(refs):
        yield table.append_column("position", pa.array(np.arange(start, start + len(table))))
        start += len(table)


def with_hashes(table: pa.Table, column: str) -> pa.Table:
    values = table[column].cast(pa.large_binary()).to_pylist()
    return table.append_column("hash", pa.array(np.fromiter(map(xxh3_64_intdigest, values), np.uint64)))


def by_hash(context: ReadContext, tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """Tables that each have all the rows of some values of the column `hash`, in their order. `rows` counts all.

    Matching a row takes 500 bytes, so groups are as small as they can be without small reads: each reads every part.
    """
    groups = max(count_groups(rows), math.isqrt(rows // _ROWS_A_READ))
    refs: list[list[TableRef]] = [[] for _ in range(groups)]
    for table in _in_parts(tables, -(-rows // groups)):
        labels: Array = table["hash"].to_numpy() % groups
        for group, ref in write_groups(context.new_scratch("image-keys"), table, labels):
            refs[group].append(ref)
    schema = table.schema
    del table
    for own in refs:
        yield read_joined(own, schema)


def _in_parts(tables: Iterable[pa.Table], most: int) -> Iterator[pa.Table]:
    held, rows = list[pa.Table](), 0
    for table in tables:
        if held and rows + len(table) > most:
            yield pa.concat_tables(held).combine_chunks()
            held, rows = [], 0
        held.append(table)
        rows += len(table)
    yield pa.concat_tables(held).combine_chunks()
