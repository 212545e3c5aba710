"""Holds files that are named like train-00003-of-00012 to the count that they state."""

import re

from shardwright.records.errors import DataError
from shardwright.records.storage.finding import natural_order
from shardwright.settings.request import Request
from shardwright.sources.accounting import Account
from shardwright.sources.files.listing import shown_name


def check_sets(request: Request, paths: list[str], account: Account, *, may_end_early: bool) -> list[str]:
    """Refuses a set that lacks a file. With `may_end_early`, one that lacks only its last files gets a warning."""
    if not (paths := [path for path in paths if "-of-" in path or "_of_" in path]):
        return []
    from shardwright.inspection.foreign.files import Files
    from shardwright.inspection.foreign.numbering import check_numbering

    warnings = []
    for problem in check_numbering(Files("", paths, [])):
        lacking = problem.file if "://" in problem.file else f"/{problem.file}"
        own = [path for path in paths if _family(path) == _family(lacking)]
        name = shown_name(request, lacking)
        if "*" in name:  # two sets, whose records would be stored twice
            raise DataError(f"{name}: {problem.message}")
        if may_end_early and own and natural_order(lacking) > max(map(natural_order, own)):
            warnings.append(f"{name}: {problem.message}")
        else:
            account.refuse(name, name, problem.message)
    return warnings


def _family(path: str) -> str:
    return re.sub(r"[0-9]+([-_]of[-_][0-9]+)[^/]*\Z", r"\1", path)
