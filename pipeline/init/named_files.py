"""Finds the files that a table's column names."""

import posixpath
import re
from dataclasses import replace
from typing import Any

from shardwright.pipeline.init.drafts import Draft, Listing, common_folder, splits_of
from shardwright.pipeline.init.media import MEDIA_SUFFIXES
from shardwright.records import storage
from shardwright.records.names import SPLIT_WORD

Rows = list[dict[str, Any]]
_SUFFIXES = (".npy", *MEDIA_SUFFIXES)
_FILE_NAME = re.compile(r"[^\0\n]{1,200}\.[A-Za-z]\w{1,5}")
_FIELD = "split_name"


def has_no_header(rows: Rows, listing: Listing) -> bool:
    """Of a CSV file: whether its first row names a file, as the next does."""
    files = listing.ending(*_SUFFIXES)
    names = {name for file in files for name in (posixpath.basename(file), _stem_and_ending(file)[0])}
    return any({posixpath.basename(one) for one in cells} <= names for row in rows[:1] for cells in row.items())


def with_named_files(draft: Draft, rows: dict[str, Rows], listing: Listing) -> Draft:
    """`rows` are the first of each split, or of ""."""
    first, features, unfound, linked, paths = next(iter(rows.values())), {}, [], draft, list[str]()
    own_files = set(draft.files)
    files = [file for file in listing.files if file not in own_files]
    endings = dict(_stem_and_ending(file) for file in listing.ending(*_SUFFIXES))
    for column in first[0] if first else ():
        names = _names_in(first, column)
        is_whole = bool(names) and all(map(_FILE_NAME.fullmatch, names))
        is_stem = len(set(names)) == len(names) > 1 and all(name in endings for name in names)
        if not (is_whole or (is_stem and (not names[0].isdecimal() or "id" in column.lower()))):
            continue
        ending, home = "" if is_whole else endings[names[0]], common_folder(draft.files)
        folders = {
            split: _folder_with([name + ending for name in _names_in(own, column)], split, home, files)
            for split, own in rows.items()
        }
        places = {listing.spell(one).replace("{", "{{").replace("}", "}}") if one else "" for one in folders.values()}
        if len(places) > 1 and "" not in places and (by_field := _with_split_field(draft, listing)):
            places, linked = {_with_field(listing.spell(str(one)), split) for split, one in folders.items()}, by_field
        example, is_source = (names[0] + ending).lower(), any(file.endswith(f"/{names[0]}") for file in own_files)
        if len(places) == 1 and (place := places.pop()) and not (is_source or re.search(r"[{}:!]|^\d*$", column)):
            spec: dict[str, Any] = {"file": f"{place}/{{{column}}}{ending}"}
            spec |= {} if example.endswith(".npy") else {"dtype": "bytes"}
            features[f"{column}_content"] = spec | ({"optional": True} if len(names) < len(first) else {})
            below, suffix = tuple(f"{one}/" for one in folders.values()), posixpath.splitext(example)[1]
            paths += (file for file in files if file.startswith(below) and file.lower().endswith(suffix))
        elif example.endswith(_SUFFIXES):
            unfound.append(column)
    if unfound:
        remark = f"The column {unfound[0]} names files that are not stored. A feature with `file` would store them."
        linked = linked.but({"path": remark})
    if not features:
        return linked
    linked = linked.setting("features", features, "The files that the table names are stored too.")
    linked = linked.setting("other_columns", "keep")
    if any(path.lower().endswith((".jpg", ".jpeg", ".png")) for path in paths):
        linked = linked.setting("rotate_upright", True, "Photos with an EXIF orientation are stored upright.")
    return replace(linked, linked=list(dict.fromkeys(paths)))


def _names_in(rows: Rows, column: str) -> list[str]:
    return [str(row[column]).replace("\\", "/") for row in rows if row.get(column) not in (None, "")]


def _stem_and_ending(path: str) -> tuple[str, str]:
    name = posixpath.basename(path)
    stem = posixpath.splitext(name.removesuffix(".gz"))[0]
    return stem, name[len(stem) :]


def _folder_with(names: list[str], split: str, home: str, files: list[str]) -> str | None:
    """One that is named for the split comes first, and one that is named for another is never taken."""
    seen = [file.removesuffix(f"/{name}") for name in names[:1] for file in files if file.endswith(f"/{name}")]
    usual = [home, *(f"{home}/{name}" for name in (split, f"{split}_images", "images", f"images/{split}") if name)]
    words = {folder: SPLIT_WORD.search(folder.removeprefix(home)) for folder in (*usual, *seen[:9])}
    fitting = [folder for folder, word in words.items() if not (word and split) or word[1].lower()[:3] == split[:3]]
    for folder in sorted(fitting, key=lambda folder: (split or "train") not in folder.removeprefix(home).lower()):
        if 2 * sum(storage.is_file(f"{folder}/{name}") for name in names) > len(names):
            return folder
    return None


def _with_split_field(draft: Draft, listing: Listing) -> Draft | None:
    """With the split as a field of the path, so that each split can have a folder of its own."""
    by_split = splits_of(draft.files)
    paths = {_with_field(listing.spell(file), split) for split, own in by_split.items() for file in own}
    if len(paths) > 1:
        return None
    return draft.but(path=paths.pop(), where={_FIELD: list(by_split)}).setting(
        "splits", {"column": _FIELD}, "The paths give the splits."
    )


def _with_field(path: str, split: str) -> str:
    before, found, after = path.rpartition(split)
    return f"{before}{{{_FIELD}}}{after}" if found else path
