"""What a record of an image dataset is held to, beyond its schema."""

import functools

import numpy as np

from shardwright.inspection.validation.record import RecordChecks
from shardwright.inspection.wire.table import BYTES, FLOATS, INTEGERS, Lists
from shardwright.records.dtypes import Array

_CORNERS = [f"image/object/bbox/{corner}" for corner in ("xmin", "ymin", "xmax", "ymax")]
_TOLERANCE = 1e-5  # of the image's side; float32 rounds by a hundredth of that


def check_images(checks: RecordChecks, labels: dict[str, int], *, has_boxes: bool) -> None:
    """Of the records that fit their schema, in which the dimension `boxes` makes all per-box features equally long."""
    chosen, prefix = np.flatnonzero(checks.is_sound), "image/object/class/" if has_boxes else "image/class/"

    def lists(key: str, kind: int) -> Lists:
        return checks.table.aligned(key, kind).take(chosen)

    sizes = np.column_stack([lists(f"image/{side}", INTEGERS).numbers() for side in ("width", "height")])
    has_area = sizes.min(axis=1) > 0
    checks.note("image/width", ~has_area, lambda at: f"the image's size is {sizes[at, 0]} x {sizes[at, 1]}.", chosen)
    chosen, sizes = chosen[has_area], sizes[has_area]
    ids, coded = lists(f"{prefix}label", INTEGERS), lists(f"{prefix}text", BYTES).strings().dictionary_encode()
    names, codes = [text.decode(errors="replace") for text in coded.dictionary.to_pylist()], coded.indices.to_numpy()
    numbers, rows = ids.numbers(), np.repeat(chosen, ids.counts)

    def explain(at: int) -> str:
        known = f"gives it {labels[name]}" if (name := names[codes[at]]) in labels else "does not have it"
        return f"the class {name!r} has the label {numbers[at]}, but the label map {known}."

    checks.note(f"{prefix}label", np.array([labels.get(name) for name in names])[codes] != numbers, explain, rows)
    if not has_boxes:
        differs = lists("label", INTEGERS).numbers() != numbers
        checks.note("label", differs, lambda _: "label and image/class/label differ.", rows)
        return
    with np.errstate(invalid="ignore"):
        boxes, *fractions = (lists(key, FLOATS).numbers().astype(np.float64) for key in ("bbox", *_CORNERS))
        sides = np.repeat(np.tile(sizes, 2), ids.counts, axis=0)
        _check_boxes(checks, rows, boxes.reshape(-1, 4), np.column_stack(fractions), sides)


def _check_boxes(checks: RecordChecks, rows: Array, boxes: Array, fractions: Array, sides: Array) -> None:
    """Each array has an entry for each box."""

    def outside(at: int) -> str:
        box, image = f"box {at - rows.searchsorted(rows[at])}", f"{sides[at, 0]} x {sides[at, 1]} image"
        return f"{box} is {boxes[at].tolist()}, which is not finite, ordered and inside the {image}."

    def disagrees(axis: int, at: int) -> str:
        found = f"{_CORNERS[axis]} of box {at - rows.searchsorted(rows[at])} is {fractions[at, axis]:g}"
        return f"{found}, but bbox gives {boxes[at, axis]:g} of {sides[at, axis]}: {shares[at, axis]:g}."

    low, high = boxes[:, :2], boxes[:, 2:]
    is_inside = np.all((low >= 0) & (low < high) & (high <= sides[:, 2:]), axis=1)  # NaN is not
    checks.note("bbox", ~is_inside, outside, rows)
    shares = boxes / sides
    agrees = (fractions >= 0) & (fractions <= 1) & (np.abs(fractions - shares) <= _TOLERANCE)
    for axis, key in enumerate(_CORNERS):
        checks.note(key, is_inside & ~agrees[:, axis], functools.partial(disagrees, axis), rows)
