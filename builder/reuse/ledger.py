"""ledger.parquet: every stamp of a version, with what its records do not show, for the next build to carry over."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardwright.records import storage
from shardwright.records.dtypes import Array
from shardwright.records.manifest import StoredFile, store
from shardwright.records.names import encodable

LEDGER = "ledger.parquet"
# What a row says of its stamp. Any other word counts boxes, as in detection/evidence.py.
READ, FILTERED, PLACED = "read", "filtered", "placed"
_SCHEMA = pa.schema(
    {"stamp": pa.uint64(), "what": pa.string(), "number": pa.uint64(), "split": pa.string(), "image": pa.string()}
)


@dataclass
class Ledger:
    parts: list[pa.Table] = field(default_factory=list)

    def add(self, what: str, numbers: Mapping[int, int]) -> None:
        if numbers:
            nothing = [None] * len(numbers)
            self.parts.append(
                pa.table([list(numbers), [what] * len(numbers), list(numbers.values()), nothing, nothing], _SCHEMA)
            )

    def add_source_hashes(self, source_hashes: Iterable[int]) -> None:
        self.add(READ, dict.fromkeys(source_hashes, 0))

    def add_placed(self, source_hashes: list[int], placed: list[tuple[int, str, str]]) -> None:
        hashes, splits, names = zip(*placed, strict=True)
        names = tuple(map(encodable, names))
        self.parts.append(pa.table([source_hashes, [PLACED] * len(source_hashes), hashes, splits, names], _SCHEMA))

    def merge(self, other: "Ledger") -> None:
        self.parts += other.parts

    def rows(self, what: str) -> pa.Table:
        return self._whole().filter(pc.field("what") == what)

    def totals(self) -> dict[str, int]:
        sums = self._whole().filter(pc.field("what") != PLACED).group_by("what").aggregate([("number", "sum")])
        return dict(zip(sums["what"].to_pylist(), sums["number_sum"].to_pylist(), strict=True))

    def write(self, folder: str) -> StoredFile:
        table = self._whole().sort_by([(name, "ascending") for name in _SCHEMA.names])
        pq.write_table(table.combine_chunks(), sink := pa.BufferOutputStream(), use_dictionary=["what", "split"])
        return store(folder, LEDGER, sink.getvalue().to_pybytes())

    @staticmethod
    def read(folder: str, only: Array | None = None) -> "Ledger":
        table = pq.ParquetFile(pa.BufferReader(storage.read(posixpath.join(folder, LEDGER)))).read()
        return Ledger([table if only is None else table.filter(np.isin(table["stamp"].to_numpy(), only))])

    def _whole(self) -> pa.Table:
        return pa.concat_tables([_SCHEMA.empty_table(), *self.parts])
