"""Finds the gaps in sets of numbered files."""

import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from shardwright.records import storage
from shardwright.records.errors import counted
from shardwright.records.reading.problems import Problem

_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})[-_]of[-_]([0-9]{1,9})((?![0-9]).*)", re.DOTALL)


def check_numbering(paths: list[str], name_of: Callable[[str], str] = str) -> Iterator[Problem]:
    """Of the sets such as `train-00003-of-00012` that the files belong to, as far as their folders hold them."""
    asked = dict.fromkeys((folder, _set_of(name)) for folder, name in map(posixpath.split, paths))
    held = defaultdict[tuple[str, _Set | None], list[str]](list)
    for folder in {folder for folder, own in asked if own}:
        for match in filter(None, map(_NUMBERED.fullmatch, storage.list_names(folder))):
            held[folder, _set_of(match[0])].append(match[2])
    totals = defaultdict[str, list[str]](list)
    for folder, own in asked:
        if own is None:
            continue
        start, count, numbers = name_of(f"{folder}/{own.stem}"), int(own.total), held[folder, own]
        totals[f"{start}*{own.suffix}"].append(str(count))
        spread = [number for (_, other), its in held.items() if other == own for number in its]  # over several folders
        numbers = spread if len(spread) == len(set(spread)) else numbers
        present = set(map(int, numbers))
        first = int(count in present and 0 not in present)  # some writers count from 1
        if missing := count - sum(first <= number < first + count for number in present):
            absent = itertools.islice((n for n in range(first, first + count) if n not in present), 5)
            names = [f"{number:0{len(numbers[0]) if numbers else 1}d}-of-{own.total}" for number in absent]
            more = f" and {missing - len(names):,} more" if missing > len(names) else ""
            yield Problem.of_file(
                start + names[0] + own.suffix,
                f"the set is incomplete. It lacks {missing:,} of its {counted(count, 'file')}: "
                f"{', '.join(names)}{more}. The job that wrote it, or a copy, may have stopped early.",
            )
    for pattern, counts in totals.items():
        if len(counts) > 1:
            message = f"sets of {' and of '.join(counts)} files share this name."
            yield Problem.of_file(pattern, f"{message} One is likely left from an earlier run: remove it.")


class _Set(NamedTuple):
    stem: str
    total: str
    suffix: str  # with * for any number in it, such as each file's count of records


def _set_of(name: str) -> _Set | None:
    match = _NUMBERED.fullmatch(name)
    return _Set(match[1], match[3], re.sub("[0-9]+", "*", match[4])) if match else None
