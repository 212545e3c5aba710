"""Pads records of NumPy arrays into a batch, with the keys that `load` gives its batches."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shardwright.records.dtypes import Array
from shardwright.records.errors import ConfigError
from shardwright.records.reading.options import Batching, extra_key, varying_axes


def collate(records: Sequence[Mapping[str, Any]], batching: Batching) -> dict[str, Array]:
    """A key that the schema lacks, or whose shape the caller has changed, is padded only where that is needed."""
    if not len(records):
        raise ConfigError("There is no record to collate.")
    batch = {}
    for name in records[0]:
        arrays = [np.asarray(one[name], object if isinstance(one[name], bytes | str) else None) for one in records]
        shape, rank = batching.shapes.get(name, ()), max(array.ndim for array in arrays)
        if rank > len(shape) or (rank < len(shape) and any(size is not None for size in shape)):
            shape = ()
        sizes = np.array([_sizes(array, max(rank, len(shape))) for array in arrays], np.int64).reshape(len(arrays), -1)
        axes = sorted({*varying_axes(shape), *np.flatnonzero((sizes != sizes[0]).any(axis=0)).tolist()})
        if not axes:
            batch[name] = np.stack(arrays)
            continue
        target = sizes.max(axis=0)
        for axis in varying_axes(shape):
            if (wanted := batching.padded[name][axis]) is not None:
                if target[axis] > wanted and not batching.truncate:
                    raise ConfigError(
                        f"{name} has the size {target[axis]} on axis {axis}, and does not fit pad_to={wanted}. "
                        "Raise pad_to, or pass truncate=True."
                    )
                target[axis] = wanted
        batch[name], extra = _pad(arrays, sizes, target, axes, batching.padding)
        batch[extra_key(name, batching.padding, {*batching.shapes, *records[0]})] = extra
    return batch


def _sizes(array: Array, rank: int) -> tuple[int, ...]:
    """Further axes have the size 1, but for the empty vector that stands for an absent value."""
    return array.shape + (int(array.shape != (0,)),) * (rank - array.ndim)


def _pad(arrays: list[Array], sizes: Array, target: Array, axes: list[int], padding: str) -> tuple[Array, Array]:
    dtype, kept = np.result_type(*{array.dtype for array in arrays}), np.minimum(sizes, target)
    values = np.full((len(arrays), *target), b"" if dtype == np.object_ else 0, dtype)
    mask = np.zeros(values.shape[: axes[-1] + 2], bool)
    for row, (array, own, cut) in enumerate(zip(arrays, sizes.tolist(), kept.tolist(), strict=True)):
        box = tuple(map(slice, cut))
        values[row][box], mask[row][box[: axes[-1] + 1]] = array.reshape(own)[box], True
    return values, mask if padding == "mask" else kept[:, axes[0] if len(axes) == 1 else axes]
