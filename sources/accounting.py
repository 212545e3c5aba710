"""Every reader accounts for all that it finds: files, columns, rows, tags, attributes, numbers on a line.

A thing is used, or it is harmless and counted as left out, or it could change what the records mean and stops the
build. No reader passes over such a thing in silence or with a warning.
"""

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from shardwright.columns.left_out import LeftOut
from shardwright.records.errors import DataError, shown
from shardwright.records.quoting import as_yaml


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The names that a format has in one place, such as the tags of a VOC object. Each pattern matches a whole name,
    in any letter case. A name that none matches is an annotator's own, and is counted as left out."""

    noun: str  # with {} for the name, such as "the tag <{}>"
    used: str = ""
    harmless: str = ""  # in every such file, and so not worth a line of the summary
    meaningful: Mapping[str, str] = field(default_factory=dict)  # by pattern: what it would change, and the remedy


class Account:
    """`ignored` is `source.ignore`: the names or globs that the user knows to be harmless."""

    def __init__(self, ignored: Sequence[str] = ()) -> None:
        self._ignored, self._left_out = [pattern.casefold() for pattern in ignored], LeftOut()
        self._known: set[tuple[Vocabulary, str]] = set()

    def ignores(self, name: str) -> bool:
        """A path also goes by each of its last parts."""
        name = name.casefold()
        return any(
            f"/{name}".endswith(f"/{one}") or fnmatch.fnmatchcase(f"/{name}", f"*/{one}") for one in self._ignored
        )

    def leave_out(self, what: str, place: str, count: int = 1) -> None:
        """`what` is a few words by which the summary counts, such as "repeated header"."""
        self._left_out.add(what, place, count)

    def refuse(self, name: str, place: str, cause: str) -> None:
        """Stops the build, unless `source.ignore` has the name. `cause` is sentences: what was found, and the remedy.

        Where another key settles the matter, or nothing can, a reader raises a DataError that says so.
        """
        if not self.ignores(name):
            key = f"`source.ignore: {as_yaml([name])}`"
            raise DataError(f"{place}: {cause} If the records are right without it, set {key}.")
        self.leave_out("in `source.ignore`", f"{name} in {place}" if name not in place else place)

    def sort(self, vocabulary: Vocabulary, names: Iterable[str], place: str) -> None:
        for name in names:
            if (vocabulary, name) in self._known:
                continue
            if _fits(vocabulary.used, name) or _fits(vocabulary.harmless, name):
                self._known.add((vocabulary, name))
                continue
            thing = vocabulary.noun.format(shown(name, 60))
            if cause := next((cause for pattern, cause in vocabulary.meaningful.items() if _fits(pattern, name)), None):
                self.refuse(name, place, f"{thing} {cause}")
            else:
                self.leave_out(thing, place)

    def take(self) -> LeftOut:
        """What has been left out since the last call."""
        taken, self._left_out = self._left_out, LeftOut()
        return taken


def _fits(pattern: str, name: str) -> bool:
    return re.fullmatch(pattern, name, re.IGNORECASE) is not None
