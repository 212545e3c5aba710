"""Which class names a YOLO label file goes by: those of `source.names`, of a data.yaml, or of a file near it."""

import functools
import math
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import yaml

from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError
from shardwright.records.quoting import as_yaml
from shardwright.settings.request import Request
from shardwright.settings.yaml_faults import explain_fault, require_modest
from shardwright.sources.accounting import Account
from shardwright.sources.files.decoding import read_text
from shardwright.sources.files.listing import shown_name

YAML = (".yaml", ".yml")
_NAMES_FILE = re.compile(r"(?i)[^.].*\.names|classes\.txt|_darknet\.labels")
_LEVELS = 3  # as far up as labels/train/x.txt is from its dataset's root


@dataclass(frozen=True, eq=False)
class Names:
    by_number: dict[int, str]
    path: str | None  # None if the config holds them
    keypoint_values: int = 0  # on each row of a pose dataset


class NameFinder:
    def __init__(self, request: Request, account: Account, description: str | None) -> None:
        self._request, self._account, self._encoding = request, account, request.settings.source.encoding
        self._read = functools.cache(self._from_file)
        self._files_in = functools.cache(self._list_files)
        given = request.settings.source.names
        self.stated: Names | None = None  # for all folders
        if isinstance(given, str):
            if not storage.is_file(path := storage.resolve(given, request.base)):
                raise ConfigError(f"`source.names` is {path}, which is not a file.")
            self.stated = self._read(path)
        elif given:
            self.stated = Names(_by_number(given, "`source.names`"), None)
        elif description:
            self.stated = self._read(description)
        self._description = description

    def by_folder(self, folders: list[str]) -> dict[str, Names]:
        """labelImg writes a classes.txt into each folder, in the order in which that folder's classes were met."""
        own = {folder: self._nearest(folder) for folder in folders}
        lists = list(dict.fromkeys(filter(None, own.values())))
        if self.stated:
            self._require_agreement(
                self.stated, [one for one in lists if str(one.path).lower().endswith("/classes.txt")]
            )
        elif not lists:
            raise ConfigError("YOLO's classes are numbers. Give `source.names`: a names file, a data.yaml or a list.")
        for folder in (folder for folder in folders if not (self.stated or own[folder])):
            if any(one.by_number != lists[0].by_number for one in lists):
                raise DataError(
                    f"{self._shown(folder)} has no file of class names, and those of the other folders differ. "
                    "Copy the right classes.txt into it."
                )
        return {folder: self._with_pose(self.stated or own[folder] or lists[0], folder) for folder in folders}

    def _with_pose(self, names: Names, folder: str) -> Names:
        near = (f"{one}/data.yaml" for one in self._upwards(folder) if "data.yaml" in self._files_in(one))
        description = self._description or next(near, None)
        if names.keypoint_values or description in (None, names.path):
            return names
        return replace(names, keypoint_values=_keypoint_values(read_yaml(str(description), self._encoding)))

    def _require_agreement(self, stated: Names, lists: list[Names]) -> None:
        """Other names for the same classes are the user's to give, but not other numbers, or one name for two."""
        numbers = {name: number for number, name in stated.by_number.items()}
        first: dict[int, tuple[str, Names]] = {}
        for one in lists:
            for number, name in one.by_number.items():
                other, holder = first.setdefault(number, (name, one))
                if name in numbers and stated.by_number.get(number) != name:
                    conflict = f"{self._shown(stated.path)} gives it {numbers[name]}"
                elif other != name:
                    conflict = f"{self._shown(holder.path)} gives that to {other!r}"
                else:
                    continue
                raise DataError(
                    f"{self._shown(one.path)} gives {name!r} the number {number}, but {conflict}. If each folder's "
                    "labels go by its own file, give the folders as `source.path`, with no `source.names`. If that "
                    f"file is stale, set `source.ignore: {as_yaml([posixpath.basename(str(one.path))])}`."
                )

    def _nearest(self, folder: str) -> Names | None:
        for one in self._upwards(folder):
            names = self._files_in(one)
            if "data.yaml" in names and (one != folder or len(names) == 1):
                return None if self.stated else self._read(f"{one}/data.yaml")
            lists = [self._read(f"{one}/{name}") for name in names if name != "data.yaml"]
            if any(other.by_number != lists[0].by_number for other in lists):
                if self.stated:
                    return None
                raise ConfigError(f"{one} has several files of class names ({', '.join(names)}). Give `source.names`.")
            if lists:
                return lists[0]
        return None

    def _upwards(self, folder: str) -> Iterator[str]:
        for _ in range(_LEVELS):
            yield folder
            if folder == posixpath.dirname(self._description or ""):
                break
            folder = posixpath.dirname(folder)

    def _list_files(self, folder: str) -> list[str]:
        names = (name for name in storage.list_names(folder) if name == "data.yaml" or _NAMES_FILE.fullmatch(name))
        return [
            name for name in names if storage.size(f"{folder}/{name}") and not self._account.ignores(f"{folder}/{name}")
        ]

    def _from_file(self, path: str) -> Names:
        if not path.lower().endswith(YAML):
            lines = [line.strip() for line in read_text(path, self._encoding).rstrip().splitlines()]
            return Names(_by_number(lines, path), path)
        fields = read_yaml(path, self._encoding)
        names = _by_number(fields.get("names"), path)
        if (count := str(fields.get("nc") or len(names))) not in (str(len(names)), str(max(names) + 1)):
            cause = f"`nc` is {count}, but `names` has {len(names)}, so a name may be missing or one too many."
            self._account.refuse("nc", self._shown(path), f"{cause} Correct it.")
        return Names(names, path, _keypoint_values(fields))

    def _shown(self, path: str | None) -> str:
        return shown_name(self._request.base, path) if path else "`source.names`"


def read_yaml(path: str, encoding: str | None) -> dict[str, Any]:
    """With its keys in lower case, and without those that have no value."""
    text = read_text(path, encoding)
    try:
        require_modest(yaml.compose(text, yaml.BaseLoader))
        fields = yaml.load(text, yaml.BaseLoader)  # all text, so that the classes `no` and `007` stay so
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(explain_fault(path, text, error)) from None
    items = fields.items() if isinstance(fields, dict) else ()
    return {key.lower(): value for key, value in items if value and value not in ("null", "~", "None")}


def _by_number(listed: Any, place: str) -> dict[int, str]:
    by_number = listed if isinstance(listed, dict) else dict(enumerate(listed)) if isinstance(listed, list) else {}
    if not any(by_number.values()) or not all(_is_count(n) and isinstance(s, str) for n, s in by_number.items()):
        raise DataError(f"{place} has no class names, as a list or by number. Give `source.names`.")
    return dict(sorted((int(number), name) for number, name in by_number.items() if name))


def _keypoint_values(fields: dict[str, Any]) -> int:
    shape = fields.get("kpt_shape")
    return math.prod(map(int, shape)) if isinstance(shape, list) and all(map(_is_count, shape)) else 0


def _is_count(value: object) -> bool:
    return re.fullmatch(r"\d{1,9}", str(value)) is not None
