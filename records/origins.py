"""The table beside each shard, with a row for each record: where it came from, and hashes of what it holds."""

import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.records import storage

ORIGINS = pa.schema(
    {
        "file": pa.large_string(),
        "row": pa.int64(),
        "stamp": pa.uint64(),  # the source hash; format 1 has no further column
        "image": pa.large_string(),
        "identity": pa.uint64(),
        "content": pa.uint64(),
        "largest": pa.uint64(),
        "largest_feature": pa.int32(),
        "stratum": pa.uint64(),
        "given": pa.int8(),
    }
)
_GROUP_ROWS = 1 << 16


def format_origins(table: pa.Table) -> bytes:
    sink, table = pa.BufferOutputStream(), table.select(ORIGINS.names)
    with pq.ParquetWriter(
        sink,
        table.schema,
        use_dictionary=["file", "stamp", "largest_feature", "stratum", "given"],
        compression={"file": "snappy", "image": "snappy"},  # hashes do not shrink
        column_encoding={"row": "DELTA_BINARY_PACKED"},
        write_statistics=False,
    ) as writer:
        for start in range(0, len(table), _GROUP_ROWS):
            writer.write_table(table.slice(start, _GROUP_ROWS).combine_chunks())  # or its chunks would shape the pages
    return sink.getvalue().to_pybytes()


def read_origins(path: str, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(storage.read(path))).read(columns, use_threads=False)
