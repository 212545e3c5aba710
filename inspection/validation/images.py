"""What a record of an image dataset is held to, beyond its schema."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from shardwright.inspection.validation.lockstep import Lockstep, Span
from shardwright.inspection.validation.record import parse_features
from shardwright.records.dtypes import Array
from shardwright.records.reading.problems import Finding

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_TOLERANCE = 1e-5  # of the image's side; float32 rounds by a hundredth of that


class ImageRules(NamedTuple):
    labels: dict[str, int]
    has_boxes: bool

    @property
    def class_prefix(self) -> str:
        return "image/object/class/" if self.has_boxes else "image/class/"


def check_image_record(message: bytes, rules: ImageRules) -> Iterator[Finding]:
    """For a record that fits its schema, in which the dimension `boxes` makes all per-box features equally long."""
    stored = parse_features(message)
    (width,), (height,) = stored["image/width"].int64_list.value, stored["image/height"].int64_list.value
    if width <= 0 or height <= 0:
        yield "image/width", f"the image's size is {width} x {height}."
        return
    prefix, labels = rules.class_prefix, rules.labels
    for number, text in zip(
        stored[f"{prefix}label"].int64_list.value, stored[f"{prefix}text"].bytes_list.value, strict=True
    ):
        name = text.decode(errors="replace")
        if labels.get(name) != number:
            known = f"gives it {labels[name]}" if name in labels else "does not have it"
            yield f"{prefix}label", f"the class {name!r} has the label {number}, but the label map {known}."
    if rules.has_boxes:
        yield from _check_boxes(stored, width, height)
    elif stored["label"].int64_list.value != stored["image/class/label"].int64_list.value:
        yield "label", "label and image/class/label differ."


def _check_boxes(stored: dict[str, Any], width: int, height: int) -> Iterator[Finding]:
    values = list(stored["bbox"].float_list.value)
    keys = [f"image/object/bbox/{corner}" for corner in _CORNERS]
    for number, fractions in enumerate(zip(*(stored[key].float_list.value for key in keys), strict=True)):
        box = xmin, ymin, xmax, ymax = values[4 * number : 4 * number + 4]
        if not (0 <= xmin < xmax <= width and 0 <= ymin < ymax <= height):  # NaN fails this too
            yield (
                "bbox",
                f"box {number} is {box}, which is not finite, ordered and inside the {width} x {height} image.",
            )
            continue
        for key, fraction, pixels, side in zip(keys, fractions, box, (width, height) * 2, strict=True):
            if not (0 <= fraction <= 1 and abs(fraction - pixels / side) <= _TOLERANCE):
                yield (
                    key,
                    f"{key} of box {number} is {fraction:g}, but bbox gives {pixels:g} of {side}: {pixels / side:g}.",
                )


def screen_images(scan: Lockstep, lists: dict[str, Span], rules: ImageRules) -> bool:
    """Whether `check_image_record` would find nothing in any record that is still marked as sound."""
    sound = scan.sound.copy()

    def span_of(key: str) -> Span:
        return scan.span(lists[key].present, lists[key].start, lists[key].end)

    def integers(key: str) -> tuple[Array, Array]:
        return scan.all_integers(scan.packed(span_of(key)))

    def floats(key: str) -> Array:
        return scan.bytes_of(scan.packed(span_of(key)))[0].view("<f4").astype(np.float64)

    (width, _), (height, _) = integers("image/width"), integers("image/height")
    labels, counts = integers(f"{rules.class_prefix}label")
    twins = labels if rules.has_boxes else integers("label")[0]
    if not np.array_equal(sound, scan.sound) or not np.array_equal(labels, twins):
        return False
    if not len(width) == len(height) == sound.sum() or not (width.all() and height.all()):
        return False

    # A name of 128 bytes or more has a longer header, and is left to protobuf.
    names = {number: name.encode(errors="surrogatepass") for name, number in rules.labels.items()}
    fields = {number: bytes([1 << 3 | 2, len(name)]) + name for number, name in names.items() if len(name) < 0x80}
    if not fields.keys() >= set(numbers := labels.tolist()):
        return False
    if b"".join(map(fields.__getitem__, numbers)) != scan.bytes_of(span_of(f"{rules.class_prefix}text"))[0].tobytes():
        return False
    if not rules.has_boxes:
        return True

    sides = np.repeat(np.column_stack([width, height] * 2), counts[sound], axis=0)
    with np.errstate(invalid="ignore"):
        boxes, corners = floats("bbox"), [floats(f"image/object/bbox/{corner}") for corner in _CORNERS]
        if boxes.size != sides.size or any(len(corner) != len(sides) for corner in corners):
            return False
        boxes, fractions = boxes.reshape(-1, 4), np.column_stack(corners)
        is_inside = (boxes >= 0).all() and (boxes <= sides).all() and (boxes[:, :2] < boxes[:, 2:]).all()
        agrees = (fractions >= 0) & (fractions <= 1) & (np.abs(fractions - boxes / sides) <= _TOLERANCE)
    return bool(is_inside and agrees.all())
