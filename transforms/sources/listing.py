"""Finds the files that a path in the config means."""

import functools
import posixpath
from typing import Any, Literal, NamedTuple

from shardwright.records import storage
from shardwright.records.errors import ConfigError, some_of
from shardwright.records.storage.finding import expand, files_below, natural_order, split_glob
from shardwright.transforms.columns.batch import Origin
from shardwright.transforms.job import Request
from shardwright.transforms.sources.path_fields import FIELD, Fields, compile_pattern, fields_of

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
    basis: int = 0  # a hash of what the other inputs have decided about how it is read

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
    root, parts = split_glob(path)
    found = set()
    for match in expand(root, [FIELD.sub("*", part) for part in parts], request.output):
        if storage.is_folder(match):
            found |= {file for file in files_below(match, request.output) if file.lower().endswith(suffixes)}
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
