"""Finds the images or npy files that a table's column names."""

import posixpath
from dataclasses import replace
from typing import Any

from shardwright.pipeline.starting.drafts import Draft, Listing, common_folder, splits_of
from shardwright.records import storage
from shardwright.records.names import SPLIT_WORD
from shardwright.transforms.detection.finder import IMAGE_SUFFIXES

Rows = list[dict[str, Any]]
_SUFFIXES = (".npy", *IMAGE_SUFFIXES)
_FIELD = "split_name"


def with_named_files(draft: Draft, rows: dict[str, Rows], listing: Listing) -> list[Draft]:
    """The draft that stores them, and the one that does not. `rows` are the first of each split, or of ""."""
    first, features, unfound, linked = next(iter(rows.values())), {}, [], draft
    files = listing.ending(*_SUFFIXES)
    endings = {posixpath.splitext(posixpath.basename(file))[0]: posixpath.splitext(file)[1] for file in files}
    for column in first[0] if first else ():
        names = [str(row.get(column) or "") for row in first]
        is_whole = all(name.lower().endswith(_SUFFIXES) for name in names)
        is_stem = len(set(names)) == len(names) > 1 and all(name in endings for name in names)
        if not (is_whole or (is_stem and (not names[0].isdecimal() or "id" in column.lower()))):
            continue
        ending, home = "" if is_whole else endings[names[0]], common_folder(draft.files)
        folders = {
            split: _folder_with([f"{row.get(column)}{ending}" for row in own], split, home, files)
            for split, own in rows.items()
        }
        places = {listing.spell(one).replace("{", "{{").replace("}", "}}") if one else "" for one in folders.values()}
        if len(places) > 1 and "" not in places and (by_field := _with_split_field(draft, listing)):
            places, linked = {_with_field(listing.spell(str(one)), split) for split, one in folders.items()}, by_field
        unfound += [column]
        if len(places) == 1 and (place := places.pop()) and column.isidentifier():
            dtype = {} if (names[0] + ending).endswith(".npy") else {"dtype": "bytes"}
            features[f"{column}_content"] = {"file": f"{place}/{{{column}}}{ending}", **dtype}
    if unfound:
        remark = f"The column {unfound[0]} names files that are not stored. A feature with `file` would store them."
        draft = draft.but({"path": remark})
    if not features:
        return [draft]
    linked = linked.setting("features", features, "The files that the table names are stored too.")
    return [replace(linked.setting("other_columns", "keep"), files=draft.files + files), draft]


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
