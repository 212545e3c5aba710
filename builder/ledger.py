"""ledger.parquet: a version's source hashes, with what its records do not show, for the next build to carry over."""

from collections.abc import Mapping

import pyarrow as pa

LEDGER = "ledger.parquet"
# What a row's number is: a hash of the places of an image and its boxes, or a count of records. Any other word counts
# boxes, as in `BoxEvidence`.
READ, FILTERED = "read", "filtered"
LACKS, HAS = "lacks ", "has "  # before a feature that some of its records lack, and a column that `preprocess` got
LEDGER_SCHEMA = pa.schema({"stamp": pa.uint64(), "what": pa.string(), "number": pa.uint64()})


class Ledger:
    """One chunk's rows."""

    def __init__(self) -> None:
        self._parts = [LEDGER_SCHEMA.empty_table()]

    def add(self, what: str, numbers: Mapping[int, int]) -> None:
        if numbers:
            self._parts.append(pa.table([list(numbers), [what] * len(numbers), list(numbers.values())], LEDGER_SCHEMA))

    def finish(self) -> pa.Table:
        return pa.concat_tables(self._parts).combine_chunks()
