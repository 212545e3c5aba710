"""Columns that mean more than Parquet's own types say: Spark's vectors, Ray's tensors, pandas' periods and index."""

import contextlib
import json
import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.columns.selection import Selection, exclusion, unsupported
from shardwright.records.errors import DataError

_VECTOR = ["type", "size", "indices", "values"]
_MATRIX = ["type", "numRows", "numCols", "colPtrs", "rowIndices", "values", "isTransposed"]
_RAY_TENSORS = (b"ray.data.arrow_tensor", b"ray.data.arrow_tensor_v2")


class Meanings:
    """Those of a file's wanted columns. A vector or matrix of which the config names a member stays in its parts."""

    def __init__(self, file: str, schema: pa.Schema, selection: Selection) -> None:
        self._file, self._vectors, self._tensors = file, list[str](), dict[str, list[int]]()
        self._indexes = [index for index in _named_ranges(schema) if selection.wants(index[0])]
        for field in (field for field in schema if selection.wants(field.name)):
            metadata = field.metadata or {}
            extension = metadata.get(b"ARROW:extension:name")
            members = [one.name for one in field.type] if pa.types.is_struct(field.type) else []
            is_whole = selection.named.isdisjoint(f"{field.name}/{member}" for member in members)
            if members == _VECTOR and is_whole:
                self._vectors.append(field.name)
            elif members == _MATRIX and is_whole:
                raise unsupported(file, field.name, "Spark's matrix")
            elif extension == b"pandas.period":
                raise unsupported(file, field.name, "pandas' period")
            elif extension in _RAY_TENSORS:
                self._tensors[field.name] = self._shape(field.name, metadata.get(b"ARROW:extension:metadata", b""))

    def __bool__(self) -> bool:
        return bool(self._vectors or self._tensors or self._indexes)

    def dense_bytes(self, table: pa.RecordBatch) -> int:
        """What a row's sparse vectors can grow to."""
        return sum(8 * (pc.max(table[name].field("size")).as_py() or 0) for name in self._vectors)

    def restore(self, table: pa.RecordBatch, first_row: int) -> pa.RecordBatch:
        columns = dict(zip(table.column_names, table.columns, strict=True))
        try:
            for name in self._vectors:
                columns[name] = _dense(columns[name])
            for name, shape in self._tensors.items():
                flat = columns[name].cast(pa.list_(kind := columns[name].type.value_type, math.prod(shape)))
                columns[name] = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(kind, shape), flat)
        except (ValueError, TypeError, AttributeError) as error:
            raise DataError(
                f"{self._file}: column {name!r} has a value that does not fit its stated size ({error}). "
                f"Save it again, or leave it out with {exclusion(name)}."
            ) from None
        for name, start, step in self._indexes:
            columns.setdefault(name, pa.array(start + step * np.arange(first_row, first_row + len(table))))
        return pa.record_batch(columns)

    def _shape(self, name: str, stated: bytes) -> list[int]:
        with contextlib.suppress(ValueError, TypeError):
            return [int(size) for size in json.loads(stated)]
        raise unsupported(self._file, name, "Ray's tensor with a pickled shape")


def _named_ranges(schema: pa.Schema) -> list[tuple[str, int, int]]:
    """pandas stores an index such as id = 1, 2, 3 in the metadata alone. Each has a name, a start and a step."""
    with contextlib.suppress(ValueError, TypeError, KeyError):
        indexes: list[Any] = json.loads((schema.metadata or {})[b"pandas"])["index_columns"]
        ranges = [one for one in indexes if isinstance(one, dict) and one["name"] is not None]
        return [(str(one["name"]), int(one["start"]), int(one["step"])) for one in ranges]
    return []


def _dense(vectors: pa.StructArray) -> pa.Array:
    """Spark stores each row as dense (type 1) or as sparse (type 0), whichever is shorter."""
    kinds, sizes, indices, values = vectors.flatten()
    is_sparse = pc.equal(kinds, 0).fill_null(False)
    counts = pc.list_value_length(values).fill_null(0).to_numpy()
    lengths = pc.if_else(is_sparse, sizes, counts).fill_null(0).to_numpy()
    offsets, rows = np.append(0, np.cumsum(lengths)), np.repeat(np.arange(len(vectors)), counts)
    places = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    places[is_sparse.to_numpy(zero_copy_only=False)[rows]] = indices.filter(is_sparse).flatten().to_numpy()
    if ((places < 0) | (places >= lengths[rows])).any():
        raise ValueError("an index is past the end")
    dense = np.zeros(offsets[-1])
    dense[offsets[rows] + places] = values.flatten().to_numpy()
    return pa.LargeListArray.from_arrays(offsets, dense, mask=vectors.is_null())
