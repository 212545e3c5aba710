"""Holds files that are named like train-00003-of-00012 to the count that they state."""

import re

from shardwright.inspection.foreign.numbering import check_numbering
from shardwright.records.errors import DataError
from shardwright.records.storage.finding import natural_order
from shardwright.sources.accounting import Account
from shardwright.sources.files.listing import shown_name


def check_sets(base: str, paths: list[str], account: Account, *, may_end_early: bool) -> list[str]:
    """Refuses a set that lacks a file. With `may_end_early`, one that lacks only its last files gets a warning."""
    paths, warnings = [path for path in paths if "-of-" in path or "_of_" in path], []
    for problem in check_numbering(paths):
        own = [path for path in paths if _family(path) == _family(problem.file)]
        name = shown_name(base, problem.file)
        if "*" in name:  # two sets, whose records would be stored twice
            raise DataError(f"{name}: {problem.message}")
        if may_end_early and own and natural_order(problem.file) > max(map(natural_order, own)):
            warnings.append(f"{name}: {problem.message}")
        else:
            account.refuse(name, name, problem.message)
    return warnings


def _family(path: str) -> str:
    return re.sub(r"[0-9]+([-_]of[-_][0-9]+)[^/]*\Z", r"\1", path)
