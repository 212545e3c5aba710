"""Spark's timestamps, which wrap around in nanoseconds outside 1677 to 2262. 9999-12-31 is a usual one."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardwright.columns import uneven
from shardwright.columns.batch import BATCH_RECORDS, Batch
from shardwright.sources.parquet.contents import Reopen, described, leaves

IN_MICROSECONDS = {"coerce_int96_timestamp_unit": "us"}
_MOST_MICROSECONDS = (2**63 - 1) // 1000  # that fit a count of nanoseconds


def far_columns(parquet: pq.ParquetFile, reopen: Reopen, chunks: list[pq.ColumnChunkMetaData]) -> tuple[str, ...]:
    """All INT96 columns if one of them would wrap around, since Arrow reads them all in one unit."""
    paths = [chunk.path_in_schema for chunk in chunks if chunk.physical_type == "INT96"]
    if not paths:
        return ()
    with reopen(**IN_MICROSECONDS) as coarse:
        for table in coarse.iter_batches(BATCH_RECORDS, columns=paths, use_threads=False):
            for moments in (one for one in leaves(*table.columns) if pa.types.is_timestamp(one.type)):
                if (pc.max(pc.abs(moments.cast(pa.int64()))).as_py() or 0) > _MOST_MICROSECONDS:
                    return tuple(sorted(name for name, _, _ in set(described(coarse)) - set(described(parquet))))
    return ()


def spell_as_nanoseconds(batch: Batch, columns: tuple[str, ...]) -> None:
    """An instant has one spelling in all files, or `where` and `split_by` would tell them apart."""
    for name in batch.columns.keys() & {*columns, *map(uneven.flat_name, columns)}:
        batch.columns[name] = [
            replace(part, values=pc.replace_substring_regex(part.values, r"\.\d{6}", r"\0000"))
            for part in batch.columns[name]
        ]
