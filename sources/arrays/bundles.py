"""Recognises arrays whose names give their splits, such as X_train, y_train, X_test and y_test."""

import re

from shardwright.columns.selection import Selection, exclusion
from shardwright.records.errors import DataError
from shardwright.records.names import SPLITS
from shardwright.sources.files.listing import Input

_SPLIT = rf"(?P<split>{SPLITS})"
_SUFFIXED = re.compile(rf"(?P<name>.+(?=[_./-])|[xy])[_./-]?{_SPLIT}", re.IGNORECASE)
_PREFIXED = re.compile(rf"{_SPLIT}(?:[_./-]|(?=[xy]?\Z))(?P<name>.*)", re.IGNORECASE)
UNNAMED = "data"


def find_bundle(
    file: Input, lengths: dict[str, tuple[int, ...]], selection: Selection, *, is_given: bool
) -> dict[str, dict[str, str]] | None:
    """For each split, its columns' names with the arrays that hold them; None if the file is no bundle."""
    bundle: dict[str, dict[str, str]] = {}
    spellings: dict[str, str] = {}  # X_train goes with x_test
    strays, is_suffixed = [], False
    for stored in lengths:
        match = _SUFFIXED.fullmatch(stored) or _PREFIXED.fullmatch(stored)
        if match and stored in selection.named:
            return None  # the config asks for the array by its full name
        if match and stored not in selection.excluded:
            columns = bundle.setdefault(match["split"].lower(), {})
            own = match["name"] or UNNAMED
            name = spellings.setdefault(own.lower(), own)
            columns[own if name in columns else name] = stored
            is_suffixed |= match.re is _SUFFIXED and match["split"].lower() in ("train", "test")
        elif selection.wants(stored):
            strays.append(stored)

    if len(bundle) == 1:
        # One split is weak evidence: test_score and min_val are only columns.
        (split,) = bundle
        is_hinted = is_suffixed or split == file.split or split in re.split("[^a-z]", file.key.lower())
        return bundle if is_hinted and not strays else None
    names = [name for columns in bundle.values() for name in columns]
    used = [*strays, *(stored for columns in bundle.values() for stored in columns.values())]
    is_one_table = bool(strays) and len({lengths[stored] for stored in used}) == 1  # such as x, train_mask, val_mask
    if len(set(names)) == len(names) or is_one_table:
        return None
    if strays:
        raise DataError(
            f"{file.name}: the arrays' names give the splits {', '.join(bundle)}, but {', '.join(strays)} belongs to "
            f"none. Leave it out with {exclusion(*strays)}."
        )
    if is_given:
        raise DataError(
            f"{file.name} is given as the split {file.split}, but its arrays' names give the splits "
            f"{', '.join(bundle)}. Give `source.path` without a split."
        )
    return bundle
