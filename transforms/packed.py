"""A long list that passes through several steps before one reads it."""

import pickle
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class Packed(Generic[_Item]):
    """Its items stay pickled, so that a runner, which decodes and weighs an element at each step, sees a few bytes."""

    def __init__(self, items: Iterable[_Item] = ()) -> None:
        self._parts: list[bytes] = []
        self.extend(items)

    def extend(self, items: Iterable[_Item]) -> None:
        if isinstance(items, Packed):
            self._parts += items._parts
        elif listed := list(items):
            self._parts.append(pickle.dumps(listed, pickle.HIGHEST_PROTOCOL))

    def __iter__(self) -> Iterator[_Item]:
        for part in self._parts:
            yield from pickle.loads(part)
