"""Records as a source hands them over: columns of whatever dtypes and shapes the input had."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from shardwright.records.dtypes import Array
from shardwright.records.encoding.column import Column, merge_columns

if TYPE_CHECKING:
    from shardwright.transforms.detection.findings import ImageFindings

BATCH_BYTES = 8 << 20
BATCH_RECORDS = 1 << 15

# Besides the schema's dtypes, a column of a source can have one of these.
CELL = "cell"  # text from a table, which may spell anything
NUMBER = "number"  # numbers that no one dtype holds exactly, as text
NOTHING = "nothing"  # only nulls and empty lists
OBJECTS = "objects"  # the shape of a list of objects, whose fields are columns of their own
OPAQUE16 = "opaque16"  # two bytes of no stated type, which is how NumPy saves bfloat16


class Fault(NamedTuple):
    """Why a record is rejected."""

    position: int  # in the batch
    feature: str | None
    reason: str  # a few words, by which rejects are counted
    message: str


class Origin(NamedTuple):
    file: str  # as messages and the manifest show it
    key: str  # the part of a record's identity that stands for its input
    unit: Literal["row", "line", "file", "image"]

    def place(self, row: int) -> str:
        return self.file if self.unit == "file" else f"{self.file}, {self.unit} {row}"


@dataclass
class Images:
    """What a batch of images has besides its columns."""

    findings: "ImageFindings"
    names: list[str] = field(default_factory=list)
    hashes: list[int] = field(default_factory=list)  # of the input's bytes: each record's identity
    changes: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Batch:
    origins: list[Origin]
    origin_of: Array  # for each record, a position in `origins`
    rows: Array  # for each record, its row or line in its input
    split: str | None = None  # where the input dictates it
    columns: dict[str, list[Column]] = field(default_factory=dict)  # one Column for each dtype that occurs
    faults: list[Fault] = field(default_factory=list)
    skipped: set[str] = field(default_factory=set)  # the input's columns that nothing asked for
    images: Images | None = None

    @staticmethod
    def of(origin: Origin, rows: Array, split: str | None) -> "Batch":
        return Batch([origin], np.zeros(len(rows), np.int64), rows, split)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def bytes(self) -> int:
        return sum(part.values.nbytes for parts in self.columns.values() for part in parts)

    def origin(self, position: int) -> Origin:
        return self.origins[self.origin_of[position]]

    def place(self, position: int) -> str:
        origin = self.origin(position)
        if self.images and not origin.file.endswith(self.images.names[position]):
            return f"{origin.file}, {self.images.names[position]}"
        return origin.place(int(self.rows[position]))


def combine_small(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Joins the batches of small files, since much of a batch's cost does not depend on its size."""
    held: list[Batch] = []
    size = records = 0
    for batch in batches:
        if held and held[0].split != batch.split:
            yield _concatenate(held)
            held, size, records = [], 0, 0
        held.append(batch)
        size, records = size + batch.bytes, records + len(batch)
        if size >= BATCH_BYTES // 4 or records >= BATCH_RECORDS // 4:
            yield _concatenate(held)
            held, size, records = [], 0, 0
    if held:
        yield _concatenate(held)


def _concatenate(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    whole = Batch([], np.zeros(0), np.concatenate([batch.rows for batch in batches]), batches[0].split)
    parts: dict[str, dict[str, list[Column]]] = defaultdict(lambda: defaultdict(list))
    origin_of, start = [], 0
    for batch in batches:
        origin_of.append(batch.origin_of + len(whole.origins))
        whole.origins += batch.origins
        whole.faults += [fault._replace(position=fault.position + start) for fault in batch.faults]
        whole.skipped |= batch.skipped
        for name, columns in batch.columns.items():
            by_dtype = parts[name]
            for column in columns:
                by_dtype[column.dtype].append(replace(column, rows=column.rows + start))
        start += len(batch)
    whole.origin_of = np.concatenate(origin_of)
    whole.columns = {name: list(map(merge_columns, by_dtype.values())) for name, by_dtype in parts.items()}
    return whole
