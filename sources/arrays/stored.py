"""An array in a file, and what a container's own description makes of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from shardwright.records.dtypes import Array


class StoredArray(Protocol):
    """An array in a file, of which only the header has been read."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def read_rows(self, start: int, stop: int) -> Array: ...
    def read_all(self) -> Array: ...


@dataclass(frozen=True)
class Derived:
    """An array that is worked out from stored ones."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Any], Array]  # given a slice of the first axis, or Ellipsis
    is_aside: bool = False  # it has no row for each record, and so is read only if the config names it
    refusal: str | None = None  # why it cannot be read, and the remedy

    def read_rows(self, start: int, stop: int) -> Array:
        return self.read(slice(start, stop))

    def read_all(self) -> Array:
        return self.read(Ellipsis)


def read_part(array: StoredArray, index: Any) -> Array:
    return array.read_all() if index is Ellipsis else array.read_rows(index.start, index.stop)


def mapped(array: StoredArray, dtype: Any, change: Callable[[Array], Any]) -> Derived:
    """`change` works value by value."""
    return Derived(array.shape, np.dtype(dtype), lambda index: np.asarray(change(read_part(array, index)), dtype))


def with_gaps(values: Array, is_missing: Array) -> Array:
    """As objects, with None for each that is missing."""
    objects = np.array(values, object)
    objects[np.asarray(is_missing, bool)] = None
    return objects


def aside(array: StoredArray) -> Derived:
    refusal = array.refusal if isinstance(array, Derived) else None
    return Derived(array.shape, array.dtype, lambda index: read_part(array, index), True, refusal)


def unreadable(refusal: str) -> Derived:
    """It stops the build only if it is wanted."""
    return Derived((), np.dtype(bool), np.zeros, refusal=refusal)
