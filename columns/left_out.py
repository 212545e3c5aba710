"""What a build has passed over, for its summary."""

from dataclasses import dataclass, field

_MOST_KINDS, _OTHERS = 100, "other things"  # a file can have any number of names of its own


@dataclass
class LeftOut:
    """Grows only with the kinds of thing."""

    kinds: dict[str, tuple[int, str]] = field(default_factory=dict)  # how many there are, and the place of one

    def add(self, what: str, place: str, count: int = 1) -> None:
        what = what if what in self.kinds or len(self.kinds) < _MOST_KINDS else _OTHERS
        known, first = self.kinds.get(what, (0, place))
        self.kinds[what] = known + count, min(first, place)

    def merge(self, other: "LeftOut") -> "LeftOut":
        for what, (count, place) in other.kinds.items():
            self.add(what, place, count)
        return self

    def __bool__(self) -> bool:
        return bool(self.kinds)
