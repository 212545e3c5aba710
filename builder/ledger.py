"""ledger.parquet: a version's source hashes, with what its records do not show, for the next build to carry over."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from shardwright.records.names import encodable

LEDGER = "ledger.parquet"
# What a row says of its source hash. Any other word counts boxes, as in `BoxEvidence`.
READ, FILTERED, PLACED = "read", "filtered", "placed"
LEDGER_SCHEMA = pa.schema(
    {"stamp": pa.uint64(), "what": pa.string(), "number": pa.uint64(), "split": pa.string(), "image": pa.string()}
)


class Ledger:
    """One chunk's rows."""

    def __init__(self) -> None:
        self._parts = [LEDGER_SCHEMA.empty_table()]

    def add(self, what: str, numbers: Mapping[int, int]) -> None:
        nothing = [None] * len(numbers)
        self._add(list(numbers), what, list(numbers.values()), nothing, nothing)

    def add_read(self, source_hashes: Iterable[int]) -> None:
        self.add(READ, dict.fromkeys(source_hashes, 0))

    def add_placed(self, source_hashes: list[int], hashes: list[int], splits: list[str], names: list[str]) -> None:
        """Of stored images: the hashes of their bytes, their splits and their names."""
        self._add(source_hashes, PLACED, hashes, splits, list(map(encodable, names)))

    def finish(self) -> pa.Table:
        return pa.concat_tables(self._parts).combine_chunks()

    def _add(self, source_hashes: list[int], what: str, *others: object) -> None:
        if source_hashes:
            self._parts.append(pa.table([source_hashes, [what] * len(source_hashes), *others], LEDGER_SCHEMA))
