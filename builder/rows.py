"""What a build notes for each record or file. Each task writes its rows to a scratch file, and passes on references."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from shardwright.columns.scratch_tables import SPREAD, TableRef, append_table
from shardwright.records import storage


@dataclass(frozen=True)
class Rows:
    table: str  # which they belong to, such as the name of a file of the version
    order: int  # among that table's: the number of their chunk, or a negative one
    ref: TableRef
    group: int = 0  # once they are hashed into groups

    @property
    def spread(self) -> int:
        return self.order % SPREAD


def write_rows(path: str, order: int, tables: Mapping[str, pa.Table]) -> list[Rows]:
    if not (filled := {name: table for name, table in tables.items() if len(table)}):
        return []
    with storage.create(path) as stream:
        return [Rows(name, order, append_table(stream, path, table)) for name, table in filled.items()]


def table_of_lines(lines: Iterable[str]) -> pa.Table:
    """Of a list in `rejects/`."""
    return pa.table({"line": pa.array([f"{line}\n".encode(errors="backslashreplace") for line in lines], pa.binary())})
