"""The checks of records that have the Object Detection API's keys."""

from collections.abc import Iterator

import numpy as np

from shardwright.inspection.foreign import contents
from shardwright.inspection.foreign.conventions import PER_BOX
from shardwright.inspection.foreign.fitting import Misfit
from shardwright.inspection.foreign.forms import Form
from shardwright.inspection.wire.table import BYTES, FLOATS, INTEGERS, KINDS, OTHER, UNSET, Table
from shardwright.records.dtypes import Array
from shardwright.records.errors import counted

IMAGE, LABEL, TEXT = "image/encoded", f"{PER_BOX}class/label", f"{PER_BOX}class/text"
CORNERS = [f"{PER_BOX}bbox/{corner}" for corner in ("xmin", "ymin", "xmax", "ymax")]
_ALSO_PER_BOX = ("area", "is_crowd", "difficult", "truncated", "occluded", "view", "group_of", "weight", "bbox/label")
_TOLERANCE = 1e-5


def has_boxes(table: Table) -> bool:
    return any(map(table.context, CORNERS))


def check_detection(table: Table, image_form: Form | None) -> Iterator[Misfit]:
    if has_boxes(table):
        yield from _check_lengths(table)
        yield from _check_boxes(table)
    if image_form and (image_form.encoding != "list" or image_form.is_sequence):
        return
    if has_boxes(table) or (image_form and image_form.content in contents.IMAGES and IMAGE in table.features):
        yield from _check_presence(table)


def class_pairs(table: Table) -> Iterator[tuple[tuple[str, int], int]]:
    """Each class name with each id that it has, and how often."""
    if LABEL in table.features and TEXT in table.features:
        labels, texts = table.aligned(LABEL, INTEGERS), table.aligned(TEXT, BYTES)
        agrees = labels.counts == texts.counts
        ids, coded = labels.take(agrees).numbers(), texts.take(agrees).strings().dictionary_encode()
        distinct, numbers = np.unique(ids, return_inverse=True)
        names = coded.dictionary.to_pylist()
        pairs = np.unique(coded.indices.to_numpy().astype(np.int64) * len(distinct) + numbers, return_counts=True)
        for pair, count in zip(*(one.tolist() for one in pairs), strict=True):
            yield (names[pair // len(distinct)].decode(errors="replace"), int(distinct[pair % len(distinct)])), count
    elif LABEL in table.features:
        ids, counts = np.unique(table.features[LABEL].of_kind(INTEGERS).numbers(), return_counts=True)
        yield from ((("", int(number)), count) for number, count in zip(ids.tolist(), counts.tolist(), strict=True))


def _check_lengths(table: Table) -> Iterator[Misfit]:
    boxes = np.sort([table.counts(key) for key in CORNERS], axis=0)[2]  # what most corners say
    more = (*_ALSO_PER_BOX, "mask") if table.context(f"{PER_BOX}mask").of_kind(BYTES) else _ALSO_PER_BOX
    for key in (*CORNERS, LABEL, TEXT, *(PER_BOX + name for name in more)):
        counts = table.counts(key)
        is_needed = key in CORNERS or (key == LABEL and counts.any())
        rows = np.flatnonzero((counts != boxes) & ((counts > 0) | is_needed))

        def explain(at: int, key: str = key, rows: Array = rows, counts: Array = counts) -> str:
            found, wanted = counted(counts[rows[at]], "value"), counted(boxes[rows[at]], "box", "boxes")
            return f"{key} has {found}, but the record has {wanted}."

        yield Misfit(key, "not one a box", rows, explain)


def _check_boxes(table: Table) -> Iterator[Misfit]:
    if not all(map(table.context, CORNERS)):
        return
    counts, usable = table.counts(CORNERS[0]), np.ones(len(table), bool)
    for key in CORNERS:
        lists = table.features[key]
        usable &= (table.counts(key) == counts) & table.marks(lists.of_kind(FLOATS).rows)
        if not (lists.kinds == FLOATS).any() and len(others := lists.take(lists.kinds != UNSET)):
            message = f"{key} is stored as {KINDS[others.kinds[0]]}, but the API reads fractions from a float_list."
            yield Misfit(key, "not floats", others.rows, lambda _, message=message: message)  # type: ignore[misc]
    boxes = np.column_stack([table.features[key].take(usable[table.features[key].rows]).numbers() for key in CORNERS])
    rows = np.repeat(np.flatnonzero(usable), counts[usable])
    with np.errstate(invalid="ignore"):
        low, high, is_left = boxes[:, :2], boxes[:, 2:], np.ones(len(boxes), bool)
        faults = {
            "is not finite.": ~np.isfinite(boxes),
            "looks like pixels, but must be in fractions of the image's sides.": boxes > 2,
            "reaches outside the image, whose sides are 0 to 1.": (boxes < -_TOLERANCE) | (boxes > 1 + _TOLERANCE),
            "has a minimum past its maximum.": low > high,
            "has no area.": low == high,
        }
    for words, marks in faults.items():
        faulty = np.flatnonzero(is_left & marks.any(axis=1))
        is_left[faulty] = False

        def explain(at: int, faulty: Array = faulty, words: str = words) -> str:
            number, corners = faulty[at] - rows.searchsorted(rows[faulty[at]]), boxes[faulty[at]]
            sides = ", ".join(f"{key[-4:]} {corner:g}" for key, corner in zip(CORNERS, corners, strict=True))
            return f"box {number} ({sides}) {words}"

        key = CORNERS[marks[faulty[0]].argmax()] if len(faulty) else ""
        yield Misfit(key, words, rows[faulty], explain)
    if (labels := table.features.get(LABEL)) is not None:
        labels = labels.of_kind(INTEGERS)
        message = f"{LABEL} has an id below 1. The Object Detection API takes 0 for the background."
        below = np.repeat(labels.rows, labels.counts)[labels.numbers() < 1]
        yield Misfit(LABEL, "id below 1", below, lambda _: message, is_warning=True)


def _check_presence(table: Table) -> Iterator[Misfit]:
    images = table.features.get(IMAGE, table.context(IMAGE))
    rows = images.rows[(images.kinds == BYTES) & (images.sizes > 0)]
    lacking = np.flatnonzero(~table.marks(rows) & (table.messages != OTHER))
    message = f"the record has no image: {IMAGE} is missing or empty."
    yield Misfit(IMAGE, "no image", lacking, lambda _: message, is_warning=not has_boxes(table))
