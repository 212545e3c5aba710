"""Copies a record from the user's code into plain values. The code may reuse its arrays for the next record."""

import enum
import io
import os
from collections.abc import Container, Mapping
from itertools import chain
from typing import Any

import numpy as np

from shardwright.records.dtypes import DTYPES

PLAIN = frozenset({int, float, bool, complex, str, bytes, type(None)})
_NUMBERS = frozenset({int, float, bool})


def snapshot(value: Any) -> Any:
    if type(value) in PLAIN or isinstance(value, np.generic):
        return value
    if isinstance(value, np.ndarray):
        is_plain = value.dtype.kind not in "OT" and not np.ma.is_masked(value)
        return np.array(value, order="C") if is_plain else snapshot(value.tolist())
    if hasattr(value, "_asdict"):  # a named tuple, or one of Beam's rows
        return snapshot(value._asdict())
    if isinstance(value, list | tuple | range):
        return list(value) if PLAIN.issuperset(map(type, value)) else list(map(snapshot, value))
    if isinstance(value, Mapping):
        return {str(key): snapshot(item) for key, item in value.items()}
    if hasattr(value, "detach") and hasattr(value, "cpu"):  # PyTorch
        tensor = value.detach().cpu()
        is_bfloat16 = str(tensor.dtype).endswith("bfloat16")  # which its numpy() refuses
        return tensor.float().numpy().astype(DTYPES["bfloat16"].numpy) if is_bfloat16 else np.array(tensor.numpy())
    if hasattr(value, "numpy"):  # TensorFlow
        return snapshot(value.numpy())
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):  # JAX, pandas, Pillow
        return snapshot(np.asarray(value))
    if isinstance(value, enum.Enum):
        return snapshot(value.value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return bytes(value) if isinstance(value, bytearray | memoryview) else value


def snapshot_record(
    given: Mapping[Any, Any], images: Container[str], may_change: bool = True
) -> tuple[dict[str, Any], int]:
    """With its `size_of`, in one pass and with no call for the commonest values.

    A Pillow image in one of the `images` columns keeps its palette and its orientation, which an array would lose.
    """
    record, size = {}, 0
    for key, value in given.items():
        if (kind := type(value)) is np.ndarray and value.dtype.kind not in "OT":
            value, size = value.copy() if may_change else value, size + 100 + value.nbytes
        elif kind in _NUMBERS:
            size += 40
        elif kind is list and _NUMBERS.issuperset(map(type, value)):
            value, size = value.copy() if may_change else value, size + 40 * (len(value) or 1)
        elif kind is list and _are_rows_of_numbers(value):
            size += 40 * (len(value) + sum(map(len, value)))
            value = list(map(list.copy, value)) if may_change else value
        else:
            value = _as_png(value) if key in images and hasattr(value, "getpalette") else snapshot(value)
            size += size_of(value)
        record[str(key)] = value
    return record, size


def _are_rows_of_numbers(rows: list[Any]) -> bool:
    return set(map(type, rows)) == {list} and _NUMBERS.issuperset(map(type, chain.from_iterable(rows)))


def _as_png(image: Any) -> Any:
    if image.mode in ("I", "F"):
        return snapshot(image)
    plain = image if image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16") else image.convert("RGB")
    plain.save(stream := io.BytesIO(), "png", compress_level=3, exif=image.info.get("exif"))
    return stream.getvalue()


def size_of(value: Any) -> int:
    """Roughly, the memory that a snapshot takes."""
    if isinstance(value, np.ndarray):
        return value.nbytes + 100
    if isinstance(value, dict):
        return sum(map(size_of, value.values()))
    if isinstance(value, list) and value:
        return 40 * len(value) if type(value[0]) in (int, float, bool) else sum(map(size_of, value))
    return 40 + (len(value) if isinstance(value, str | bytes) else 0)
