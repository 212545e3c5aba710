"""What a record of an image dataset is held to, beyond its schema."""

from collections.abc import Iterator
from typing import Any

from shardwright.records.validation.record import Finding, parse_features

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_TOLERANCE = 1e-5  # of the image's side; float32 rounds by a hundredth of that


def check_image_record(message: bytes, labels: dict[str, int], *, has_boxes: bool) -> Iterator[Finding]:
    """For a record that fits its schema, in which the dimension `boxes` makes all per-box features equally long."""
    stored = parse_features(message)
    (width,), (height,) = stored["image/width"].int64_list.value, stored["image/height"].int64_list.value
    if width <= 0 or height <= 0:
        yield "image/width", f"the image's size is {width} x {height}."
        return
    prefix = "image/object/class/" if has_boxes else "image/class/"
    for number, text in zip(
        stored[f"{prefix}label"].int64_list.value, stored[f"{prefix}text"].bytes_list.value, strict=True
    ):
        name = text.decode(errors="replace")
        if labels.get(name) != number:
            known = f"gives it {labels[name]}" if name in labels else "does not have it"
            yield f"{prefix}label", f"the class {name!r} has the label {number}, but the label map {known}."
    if has_boxes:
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
