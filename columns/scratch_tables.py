"""Tables with a row for each record or file. They lie in scratch files, and only references pass between stages."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.records import storage
from shardwright.records.dtypes import Array

GROUP_ROWS = 1 << 19  # that one worker holds at once, when it joins or sorts
SPREAD = 251  # tasks that hash rows into groups; a prime, since the numbers of chunks have many factors of 2
_AT_ONCE = 32  # reads, since each can be a round trip to an object store


class TableRef(NamedTuple):
    """An Arrow stream in a part of a file."""

    path: str
    start: int
    size: int
    rows: int


def append_table(stream: BinaryIO, path: str, table: pa.Table | pa.RecordBatch) -> TableRef:
    start = stream.tell()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write(table)
    return TableRef(path, start, stream.tell() - start, len(table))


def write_table(path: str, table: pa.Table | pa.RecordBatch) -> TableRef:
    with storage.create(path) as stream:
        return append_table(stream, path, table)


def write_groups(path: str, table: pa.Table, labels: Array) -> list[tuple[int, TableRef]]:
    """The rows of each label, in their order, all in one file."""
    if not len(table):
        return []
    if (labels == labels[0]).all():
        return [(int(labels[0]), write_table(path, table))]
    with storage.create(path) as stream:
        return [(label, append_table(stream, path, table.take(own))) for label, own in positions_by_label(labels)]


def read_table(ref: TableRef) -> pa.Table:
    return pa.ipc.open_stream(storage.read(ref.path, ref.start, ref.size)).read_all()


def read_tables(refs: Iterable[TableRef]) -> Iterator[pa.Table]:
    refs = iter(refs)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        while some := list(islice(refs, _AT_ONCE)):
            yield from (pool.map if storage.is_remote(some[0].path) else map)(read_table, some)


def read_joined(refs: Iterable[TableRef], schema: pa.Schema) -> pa.Table:
    return pa.concat_tables([schema.empty_table(), *read_tables(refs)])


def count_groups(rows: int) -> int:
    """Into how many groups to hash so many rows."""
    return max(1, -(-rows // GROUP_ROWS))


def positions_by_label(labels: Array) -> Iterator[tuple[int, Array]]:
    is_narrow = len(labels) and labels.min() >= 0 and labels.max() < 1 << 16  # NumPy sorts those in linear time
    order = np.argsort(labels.astype(np.uint16) if is_narrow else labels, kind="stable")
    starts = np.flatnonzero(np.diff(ascending := labels[order])) + 1
    return zip([*ascending[:1].tolist(), *ascending[starts].tolist()], np.split(order, starts), strict=False)
