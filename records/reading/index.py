"""A shard's index, which says where each record is."""

import numpy as np
import pyarrow as pa
import pyarrow.csv

from shardwright.records.dtypes import Array

NO_INDEX = np.zeros(0, np.int64), np.zeros(0, np.int64)


def parse_index(content: bytes) -> tuple[Array, Array]:
    """The offsets and the sizes."""
    names = ["offset", "size"]
    try:
        index = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=" "),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.int64()), null_values=[]),
        )
    except pa.ArrowInvalid:
        return NO_INDEX
    return index["offset"].to_numpy(), index["size"].to_numpy()
