"""A long list that passes through several steps before one reads it."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

from zlib_ng import zlib_ng

_Item = TypeVar("_Item")


class Packed(Sequence[_Item]):
    """Its items stay pickled until they are read. A runner decodes and encodes a whole element at each step.

    They are compressed too, since the local runner keeps every step's elements, and paths shrink to a tenth.
    """

    def __init__(self, items: Iterable[_Item] = ()) -> None:
        self._parts: list[bytes] = []
        self.extend(items)

    def extend(self, items: Iterable[_Item]) -> None:
        vars(self).pop("_items", None)
        if isinstance(items, Packed):
            self._parts += items._parts
        elif listed := list(items):
            self._parts.append(zlib_ng.compress(pickle.dumps(listed, pickle.HIGHEST_PROTOCOL), 1))

    @cached_property
    def _items(self) -> list[_Item]:
        return [item for part in self._parts for item in pickle.loads(zlib_ng.decompress(part))]

    def __getstate__(self) -> dict[str, Any]:
        return {"_parts": self._parts}

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[_Item]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)
