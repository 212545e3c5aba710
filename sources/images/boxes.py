"""Checks boxes against their images' sizes: clips, drops or rejects."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from shardwright.records.dtypes import Array
from shardwright.settings.dataset import Settings
from shardwright.sources.images.annotations import RejectedImageError
from shardwright.sources.images.box_table import BoxTable

_ROUNDING = 1e-5  # of the image's side: what writing a fraction with a few digits can add
_THINNEST = 1e-6  # of the image's side: float32 cannot tell the edges of a thinner box apart


class Change(NamedTuple):
    place: str | None  # of the object
    reason: str
    message: str
    given: Array | None = None  # a box's corners, in the pixels that it was drawn in


class CheckedBoxes(NamedTuple):
    is_kept: Array
    corners: Array  # in pixels, and inside the image
    changes: dict[int, list[Change]]  # by image


def check_boxes(table: BoxTable, settings: Settings) -> CheckedBoxes:
    """Rejects the image of a box that it may neither keep, clip nor drop."""
    sides = np.tile(table.sizes, 2)
    with np.errstate(all="ignore"):
        given = table.corners * np.where(table.in_fractions[:, None], sides, 1)
        inside = np.hstack([np.maximum(given[:, :2], 0), np.minimum(given[:, 2:], table.sizes)]) + 0.0  # no -0.0
        has_area = (inside[:, 2:] - inside[:, :2] > _THINNEST * table.sizes).all(axis=1)
        overhangs = (np.abs(given - inside) > _ROUNDING * sides).any(axis=1)
    checked = CheckedBoxes(np.isfinite(given).all(axis=1) & has_area, inside, defaultdict(list))
    has_wrong_units = table.has_wrong_units & (not settings.trust_boxes)
    for row in np.flatnonzero(has_wrong_units | ~checked.is_kept | overhangs).tolist():
        try:
            if has_wrong_units[row]:
                raise _wrong_units(table, row)
            if checked.is_kept[row]:
                change = _clip(table, row, given[row], inside[row], settings)
            else:
                change = _drop(table, row, given[row], settings)
            checked.changes[int(table.owners[row])].append(change)
        except RejectedImageError as rejection:
            table.images[table.owners[row]].reject(*rejection.args)
    return checked


def _wrong_units(table: BoxTable, row: int) -> RejectedImageError:
    found, expected = ("pixels", "fractions") if table.in_fractions[row] else ("fractions", "pixels")
    numbers, place = _spell(table.numbers[row]), table.boxes[row].place
    message = f"has the numbers {numbers} ({place}), which look like {found}, not {expected}."
    return RejectedImageError("bbox", "wrong units", f"{message} Correct the annotation.")


def _clip(table: BoxTable, row: int, given: Array, inside: Array, settings: Settings) -> Change:
    box, (width, height) = table.boxes[row], table.sizes[row]
    what = f"the {box.label} box {_spell(given)} ({box.place}) overhangs the {width} x {height} image"
    if settings.overhanging_boxes == "reject":
        raise RejectedImageError(
            "bbox", "box overhangs", f"is faulty: {what}. `overhanging_boxes: clip` would clip it."
        )
    return Change(box.place, "box clipped", f"{what}, and was clipped to {_spell(inside)}.", given)


def _drop(table: BoxTable, row: int, given: Array, settings: Settings) -> Change:
    box, (width, height) = table.boxes[row], table.sizes[row]
    if not np.isfinite(given).all():
        flaw = "is not four finite numbers"
    else:
        flaw = f"lies outside the {width} x {height} image" if (given[:2] < given[2:]).all() else "has no area"
    what = f"the {box.label} box {_spell(given)} ({box.place}) {flaw}"
    if settings.empty_boxes == "reject" or (settings.overhanging_boxes == "reject" and "outside" in flaw):
        raise RejectedImageError("bbox", "box has no area", f"is faulty: {what}. `empty_boxes: drop` would drop it.")
    return Change(box.place, "box dropped", f"{what}, and was dropped.", given)


def _spell(corners: Array) -> str:
    return "[" + ", ".join(f"{number:.6g}" for number in corners.tolist()) + "]"
