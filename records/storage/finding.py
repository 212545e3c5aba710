"""Finds the files below a folder, and those that a glob matches."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from shardwright.records.errors import ConfigError
from shardwright.records.storage import files
from shardwright.records.storage.paths import is_remote

_WILDCARD = re.compile(r"[*?\[]")
_DIGITS = re.compile(r"([0-9]{1,100})")
_LITTER = ("__MACOSX", "_SUCCESS", "_temporary", "_metadata", "_common_metadata", "Thumbs.db", "desktop.ini")


def split_glob(path: str) -> tuple[str, list[str]]:
    """The folder that it starts from, and its parts below that. What exists is taken as it is, brackets and all."""
    root, parts = path, list[str]()
    while not files.is_folder(root):
        if root.count("/") == 2 and is_remote(root):
            raise ConfigError(f"{path} matches no file: there is no bucket {root}.")
        root, last = posixpath.split(root)
        parts.insert(0, last)
    return root, parts


def files_below(folder: str, skipped: str = "") -> Iterator[str]:
    """`skipped` is a folder that is not entered."""
    for file in files.walk(folder, lambda below: below != skipped and not is_litter(posixpath.basename(below))):
        if not is_litter(file.rpartition("/")[2]):
            yield file


def is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER


def natural_order(path: str) -> tuple[list[str | int], str]:
    """A sort key by which part-2 comes before part-10."""
    pieces: list[Any] = _DIGITS.split(path)
    pieces[1::2] = map(int, pieces[1::2])
    return pieces, path


def expand(folder: str, parts: list[str], skipped: str = "") -> Iterator[str]:
    """The files and folders that a glob's parts match."""
    if not parts:
        yield folder
        return
    part, rest = parts[0], parts[1:]
    literal = posixpath.join(folder, part)
    if files.is_file(literal) or files.is_folder(literal):
        yield from expand(literal, rest, skipped)
    elif part == "**" and files.is_folder(folder):
        below = {posixpath.dirname(file) for file in files_below(folder, skipped)}
        for current in {parent for one in below for parent in _from(folder, one)}:
            yield from expand(current, rest, skipped)
    elif _WILDCARD.search(part):
        for name in fnmatch.filter(files.list_names(folder), part):
            path = posixpath.join(folder, name)
            if path != skipped and (part.startswith(".") or not is_litter(name)):
                yield from expand(path, rest, skipped)


def _from(top: str, folder: str) -> Iterator[str]:
    """A folder and those above it, up to `top`."""
    while len(folder) >= len(top) and folder != "/":
        yield folder
        folder = posixpath.dirname(folder)
