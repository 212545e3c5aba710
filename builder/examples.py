"""A count of things, with the first few."""

from collections.abc import Iterable
from dataclasses import dataclass, field

_MOST = 5


@dataclass
class Examples:
    count: int = 0
    first: list[str] = field(default_factory=list)

    def add(self, things: Iterable[str]) -> None:
        listed = list(things)
        self.merge(Examples(len(listed), listed))

    def merge(self, other: "Examples") -> None:
        self.count, self.first = self.count + other.count, sorted(self.first + other.first)[:_MOST]

    def __str__(self) -> str:
        return ", ".join(self.first) + (f" and {self.count - _MOST} more" if self.count > _MOST else "")
