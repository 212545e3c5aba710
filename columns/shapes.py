"""Holds a column to its feature's shape."""

from dataclasses import replace

import numpy as np

from shardwright.columns.batch import Fault
from shardwright.records.encoding.column import Column, widen_shapes
from shardwright.records.schema import Feature, format_shape

UNSTATED = -1  # the size of an axis below an empty list


def fit_shape(name: str, column: Column, feature: Feature, faults: list[Fault]) -> Column:
    if feature.shape == "any":
        return column
    rank = len(feature.shape)
    shapes, fits = widen_shapes(column.shapes, rank)[:, :rank].copy(), column.ranks == rank
    is_short = (column.ranks < rank) & (column.ranks > 0)
    if is_short.any():  # `[]` cannot show the axes below it, so they are taken from the schema
        fits |= is_short & (shapes[np.arange(len(shapes)), np.clip(column.ranks, 1, rank) - 1] == 0)
        for axis, size in enumerate(feature.shape):
            shapes[column.ranks <= axis, axis] = size if isinstance(size, int) else UNSTATED
    for axis, size in enumerate(feature.shape):
        if isinstance(size, int):
            fits &= shapes[:, axis] == size

    expected = "a scalar" if feature.is_scalar else format_shape(feature.shape)
    for entry in np.flatnonzero(~fits).tolist():
        found = f"has the shape {column.shape_of(entry)}" if column.ranks[entry] else "is a scalar"
        message = f"{found}, but the schema says {expected}. Correct the record, or the feature's `shape`."
        faults.append(Fault(int(column.rows[entry]), name, "wrong shape", message))
    kept = column.where(fits)
    return replace(kept, shapes=shapes if kept is column else shapes[fits], ranks=np.full(len(kept.rows), rank))
