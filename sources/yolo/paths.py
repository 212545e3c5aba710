"""Where the paths in a data.yaml or in a list of images lead. They are often another machine's."""

import posixpath
import re
from typing import Any, NamedTuple

from shardwright.records import storage
from shardwright.records.errors import DataError
from shardwright.records.quoting import as_yaml
from shardwright.records.storage.finding import as_stored
from shardwright.settings.request import Request
from shardwright.settings.spellings import as_list, is_file_name_part
from shardwright.sources.accounting import Account, Vocabulary
from shardwright.sources.files.listing import shown_name
from shardwright.sources.images.finder import Folders

_VALIDATION = ("val", "valid", "validation")
_SPLIT_KEYS = ("train", *_VALIDATION, "test")
_NO_SPLITS = ("names", "download", "license")
_KEYS = Vocabulary("the key {}", used="path|names|nc|kpt_shape", harmless="download|license|roboflow|flip_idx")
_ROBOFLOWS = re.compile(r"\.\./(train|valid|test)/images")  # which it writes for folders beside the file


class Entry(NamedTuple):
    key: str
    written: str
    path: str  # a folder of images, or a list of them
    root: str  # nothing outside it is read
    lost: tuple[str, ...]  # the folders at the start of what was written that had to be left off


def find_entries(
    request: Request, folders: Folders, account: Account, path: str, fields: dict[str, Any], only_split: str | None
) -> list[Entry]:
    home, shown, prefix = posixpath.dirname(path), shown_name(request.base, path), _slashed(fields.get("path", ""))
    # CVAT names a split as its user did.
    lists = [key for key, value in fields.items() if key not in _NO_SPLITS and str(value).endswith(".txt")]
    keys = list(dict.fromkeys([*(key for key in _SPLIT_KEYS if key in fields), *filter(is_file_name_part, lists)]))
    account.sort(_KEYS, (key for key in fields if key not in keys), shown)
    entries = []
    for key in [only_split] if only_split in keys else keys:
        if account.ignores(key):
            account.leave_out("in `source.ignore`", f"{key} in {shown}")
            continue
        configured = folders.configured(only_split or key, is_optional=True)
        root = configured.path if configured else home
        for written in map(_slashed, as_list(fields[key])):
            literals = [storage.normal(posixpath.join(home, start, written)) for start in (prefix, "")]
            literal = next(filter(_exists, map(as_stored, literals)), None)
            place, lost = _locate_entry(root, prefix, written)
            is_roboflows = bool(_ROBOFLOWS.fullmatch(written))
            if literal and is_inside(literal, root):
                place, lost = literal, ()
            elif configured and isinstance(request.settings.source.images, dict):
                place, lost = place or root, ()
            elif literal and not (place and not lost and (configured or is_roboflows)):
                around = posixpath.commonprefix([f"{home}/", f"{literal}/"]).rpartition("/")[0]
                remedy = as_yaml("." if around == request.base else shown_name(request.base, around or "/"))
                raise DataError(
                    f"{shown}: `{key}: {written}` leads to {shown_name(request.base, literal)}, and no images are read "
                    f"from outside its folder unasked. To read them, set `source.images: {remedy}`. If that is an "
                    "old copy, correct the path."
                )
            if place:
                entries.append(Entry(key, written, place, root, lost))
            elif is_roboflows and (key == "test" or "roboflow" in fields):  # it names all three, even if one is empty
                account.leave_out("split that has no folder", f"{key} in {shown}")
            else:
                raise _not_found(shown, key, written)
    _require_one_origin(shown, entries)
    return entries


def locate_image(root: str, listing: str, line: str) -> str | None:
    """The image on a line of a list. One outside `root` stands for a copy inside, and never for another image."""
    literal = as_stored(storage.normal(posixpath.join(posixpath.dirname(listing), _slashed(line))))
    if is_inside(literal, root) and storage.is_file(literal):
        return literal
    for start in dict.fromkeys([posixpath.dirname(listing), root]):
        if is_inside(start, root) and (place := _locate(start, line)) and storage.is_file(place):
            is_other = storage.is_file(literal) and storage.size(literal) != storage.size(place)
            return None if is_other else place
    return None


def is_inside(path: str, root: str) -> bool:
    return f"{path}/".startswith(root.rstrip("/") + "/")


def _locate(root: str, written: str) -> str | None:
    """What a path means below `root`, with as few of its first folders left off as can be."""
    parts = _parts(written)
    for start in range(len(parts)):
        # A bare `images` would be every split's, if the path was such as valid/images.
        is_too_short = start and parts[start:] == ("images",) and parts[start - 1] in _SPLIT_KEYS
        if not is_too_short and _exists(path := as_stored(posixpath.join(root, *parts[start:]))):
            return path
    return None


def _locate_entry(root: str, prefix: str, written: str) -> tuple[str | None, tuple[str, ...]]:
    """Where it leads, and the folders that it has lost."""
    if posixpath.normpath(written) == ".":
        return root, ()
    respelt = [re.sub(rf"\b({'|'.join(_VALIDATION)})\b", word, written) for word in _VALIDATION]
    for one in dict.fromkeys([written, *respelt]):
        if place := _locate(root, posixpath.join(prefix, one)):
            own, kept = _parts(one), place.removeprefix(root).count("/")
            return place, own[: max(0, len(own) - kept)]  # `path` is the same for all
    return None, ()


def _require_one_origin(shown: str, entries: list[Entry]) -> None:
    """A dataset that has moved has lost the same folders from each path. Another path is another dataset's."""
    losses = [entry.lost for entry in entries]
    for entry in entries:
        if not entry.lost or entry.lost[-1] == posixpath.basename(entry.root):
            continue
        is_taken = any(other.path == entry.path and other.lost != entry.lost for other in entries)
        is_absolute = re.match(r"/|\w:/", entry.written)
        if is_taken or entry.lost != next(filter(None, losses)) or (() in losses and not is_absolute):
            raise _not_found(shown, entry.key, entry.written)


def _parts(written: str) -> tuple[str, ...]:
    return tuple(part for part in posixpath.normpath(_slashed(written)).split("/") if part not in ("", ".", ".."))


def _not_found(shown: str, key: str, written: str) -> DataError:
    return DataError(
        f"{shown}: `{key}: {written}` is not there. Correct it, or give the folder of its images as "
        f"`source.images: {{{as_yaml(key)}: ...}}`. To build without that split, set `source.ignore: {as_yaml([key])}`."
    )


def _slashed(written: Any) -> str:
    return str(written).replace("\\", "/")


def _exists(path: str) -> bool:
    return storage.is_file(path) or storage.is_folder(path)
