"""Finds the files that a path in the config means."""

import fnmatch
import functools
import posixpath
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from shardwright.records import storage
from shardwright.records.errors import ConfigError, some_of
from shardwright.transforms.columns.batch import Origin
from shardwright.transforms.job import Request
from shardwright.transforms.sources.path_fields import FIELD, Fields, compile_pattern, fields_of

_WILDCARD = re.compile(r"[*?\[]")
_DIGITS = re.compile(r"([0-9]{1,100})")
_LITTER = ("__MACOSX", "_SUCCESS", "_temporary", "_metadata", "_common_metadata", "Thumbs.db", "desktop.ini")
_relative = functools.lru_cache(posixpath.relpath)  # which is slow, and asked for each image


class Input(NamedTuple):
    path: str
    name: str  # as messages and the manifest show it: from the config's folder
    key: str  # from the folder that the config names, so that it outlasts a move of that folder
    size: int
    split: str | None = None
    columns: tuple[tuple[str, "Input"], ...] = ()  # the files side by side that this one stands for
    detail: Any = None  # whatever else the format needs
    fields: Fields = ()
    number: int = 0  # among all inputs
    fingerprint: str = ""  # of its files
    revision: str = ""  # of its files when they were fingerprinted, where that is cheap to ask for
    stamp: int = 0

    def origin(self, unit: Literal["row", "line", "file", "image"]) -> Origin:
        return Origin(self.name, self.key, unit, self.fields, self.stamp, self.number)

    @property
    def is_small(self) -> bool:
        """Whether to fetch it whole costs no more than to fetch its header."""
        return self.size <= 1 << 20

    @property
    def files(self) -> list["Input"]:
        return [file for _, file in self.columns] or [self]


def find_files(request: Request, pattern: str, suffixes: tuple[str, ...], split: str | None = None) -> list[Input]:
    """The files of a path, a folder or a glob, in natural order. `suffixes` picks among those of a folder."""
    path = storage.resolve(pattern, request.base)
    if storage.is_file(path):
        return [describe_file(request, path, posixpath.dirname(path), split)]
    root, parts = path, list[str]()
    while not storage.is_folder(root):  # what exists is taken as it is, brackets and all
        if root.count("/") == 2 and storage.is_remote(root):
            raise ConfigError(f"{pattern} matches no file: there is no bucket {root}.")
        root, last = posixpath.split(root)
        parts.insert(0, last)

    found = set()
    for match in expand(request, root, [FIELD.sub("*", part) for part in parts]):
        if storage.is_folder(match):
            found |= {file for file in files_below(request, match) if file.lower().endswith(suffixes)}
        else:
            found.add(match)
    found.discard(request.config_path)
    named = compile_pattern("/".join(parts)) if any(map(FIELD.search, parts)) else None
    files = [describe_file(request, file, root, split) for file in sorted(found, key=natural_order)]
    files = [
        file._replace(fields=own) if own else file for file in files if (own := fields_of(file.key, named)) is not None
    ]
    if not files:
        wanted = f" with a name that ends in {' or '.join(suffixes)}" if not parts else ""
        names = some_of(storage.list_names(root), 8) or "nothing"
        raise ConfigError(
            f"{pattern} matches no file{wanted}. A relative path starts from {request.base}, and {root} holds {names}."
        )
    return files


def describe_file(request: Request, path: str, root: str, split: str | None = None) -> Input:
    return Input(path, shown_name(request, path), path.removeprefix(root).lstrip("/"), storage.size(path), split)


def shown_name(request: Request, path: str) -> str:
    inside = path.removeprefix(request.base.rstrip("/") + "/")
    if inside != path:
        return inside
    if (storage.is_remote(path) or storage.is_remote(request.base)) and path.split("/")[:3] != request.base.split("/")[
        :3
    ]:
        return path
    folder, name = posixpath.split(path)
    relative = posixpath.normpath(posixpath.join(_relative(folder, request.base), name))
    return relative if len(relative) < len(path) else path


def files_below(request: Request, folder: str) -> Iterator[str]:
    output = request.output
    for file in storage.walk(folder, lambda below: below != output and not is_litter(posixpath.basename(below))):
        if not is_litter(file.rpartition("/")[2]):
            yield file


def is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER


def natural_order(path: str) -> tuple[list[str | int], str]:
    """A sort key by which part-2 comes before part-10."""
    pieces: list[Any] = _DIGITS.split(path)
    pieces[1::2] = map(int, pieces[1::2])
    return pieces, path


def expand(request: Request, folder: str, parts: list[str]) -> Iterator[str]:
    """The files and folders that a glob's parts match."""
    if not parts:
        yield folder
        return
    part, rest = parts[0], parts[1:]
    literal = posixpath.join(folder, part)
    if storage.is_file(literal) or storage.is_folder(literal):
        yield from expand(request, literal, rest)
    elif part == "**" and storage.is_folder(folder):
        below = {posixpath.dirname(file) for file in files_below(request, folder)}
        for current in {parent for one in below for parent in _from(folder, one)}:
            yield from expand(request, current, rest)
    elif _WILDCARD.search(part):
        output = request.output
        for name in fnmatch.filter(storage.list_names(folder), part):
            path = posixpath.join(folder, name)
            if path != output and (part.startswith(".") or not is_litter(name)):
                yield from expand(request, path, rest)


def _from(top: str, folder: str) -> Iterator[str]:
    """A folder and those above it, up to `top`."""
    while len(folder) >= len(top) and folder != "/":
        yield folder
        folder = posixpath.dirname(folder)
