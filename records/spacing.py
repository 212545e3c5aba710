"""A sample from all over a list."""

from typing import TypeVar

_Item = TypeVar("_Item")


def evenly_spaced(items: list[_Item], most: int) -> list[_Item]:
    return items if len(items) <= most else [items[len(items) * number // most] for number in range(most)]
