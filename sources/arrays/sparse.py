"""Sparse matrices, which SciPy, AnnData and others store as several arrays. A record is a row, with its zeros."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from shardwright.records.dtypes import Array
from shardwright.records.errors import DataError
from shardwright.sources.arrays.stored import Derived, StoredArray, unreadable

_COMPRESSED = ("indices", "indptr")
_LAYOUTS = (_COMPRESSED, ("row", "col"), ("coords",), ("offsets", "format"))  # besides `data` and `shape`
_DESCRIPTIONS = ("shape", "format", "_is_array", "fill_value", "compressed_axes")
_OTHER_LAYOUT = (
    "is a sparse matrix that is not stored by rows. Save it again as CSR, with a row for each record: "
    "scipy.sparse.save_npz(path, matrix.tocsr())."
)


def is_sparse_npz(names: Collection[str]) -> bool:
    return _layout_of(names, "") is not None


def join_sparse(file: str, arrays: Mapping[str, StoredArray], named: Collection[str]) -> dict[str, StoredArray]:
    """The arrays, with those of each matrix made one. It stays in its parts if `named` has one of its indices."""
    joined = dict(arrays)
    for prefix in (name.removesuffix("shape") for name in arrays if name.endswith("shape")):
        layout = _layout_of(arrays, prefix)
        if layout is None or any(prefix + member in named for member in layout):
            continue
        parts = {one: joined.pop(prefix + one) for one in ("data", *layout, *_DESCRIPTIONS) if prefix + one in joined}
        name = prefix.rstrip("/._") or "data"
        is_by_rows = layout == _COMPRESSED and f"{prefix}barcodes" not in arrays and _is_csr(parts)  # 10x's is CSC
        joined[name] = _rows_of(f"{file}: {name}", parts) if is_by_rows else unreadable(_OTHER_LAYOUT)
    return joined


def _layout_of(names: Collection[str], prefix: str) -> tuple[str, ...] | None:
    return next((one for one in _LAYOUTS if all(prefix + name in names for name in ("data", "shape", *one))), None)


def _is_csr(parts: dict[str, StoredArray]) -> bool:
    data, shape = parts["data"], parts["shape"]
    return (
        (shape.shape, len(data.shape), data.shape) == ((2,), 1, parts["indices"].shape)
        and all(parts[name].dtype.kind in "iu" for name in ("shape", *_COMPRESSED))
        and data.dtype.kind in "biufc"
        and shape.read_all().min() >= 0
        and parts["indptr"].shape == (int(shape.read_all()[0]) + 1,)
        and "fill_value" not in parts
        and ("format" not in parts or parts["format"].read_all().tolist() in ("csr", b"csr"))
    )


def _rows_of(place: str, parts: dict[str, StoredArray]) -> Derived:
    data, (height, width) = parts["data"], parts["shape"].read_all().tolist()

    def read(index: Any) -> Array:
        start, stop = (0, height) if index is Ellipsis else (index.start, index.stop)
        bounds = parts["indptr"][start : stop + 1].astype(np.int64)
        first, last = int(bounds[0]), int(bounds[-1])
        if first < 0 or last > data.shape[0] or (np.diff(bounds) < 0).any():
            raise DataError(f"{place} is a sparse matrix whose `indptr` does not fit its values. Save it again.")
        columns, dense = parts["indices"][first:last], np.zeros((stop - start, width), data.dtype)
        if ((columns < 0) | (columns >= width)).any():
            raise DataError(f"{place} is a sparse matrix with an index outside its {width:,} columns. Save it again.")
        rows = np.repeat(np.arange(stop - start), np.diff(bounds))
        np.add.at(dense, (rows, columns), data[first:last])  # repeated entries add up
        return dense

    return Derived((height, width), data.dtype, read)
