"""Checks one image's boxes against its size: clips, drops or rejects."""

import math

from shardwright.transforms.detection.annotations import AnnotatedImage, Box, Corners, RejectedImageError
from shardwright.transforms.detection.evidence import BoxEvidence, has_wrong_units
from shardwright.transforms.settings import Settings

_ROUNDING = 1e-5  # of the image's side: what writing a fraction with a few digits can add
_THINNEST = 1e-6  # of the image's side: float32 cannot tell the edges of a thinner box apart

Change = tuple[str | None, str, str]  # the object's place, the reason, and a message


def check_boxes(
    image: AnnotatedImage, size: tuple[int, int], settings: Settings, evidence: BoxEvidence
) -> tuple[list[tuple[Box, Corners]], list[Change]]:
    """The boxes that stay, with their corners in pixels, and what was changed."""
    width, height = size
    scale_x, scale_y = size if image.in_fractions else (1, 1)
    for box in image.boxes:
        evidence.weigh(image, box, size)
    kept, changes = [], list[Change]()
    for box in image.boxes:
        if not settings.trust_boxes and has_wrong_units(box, size, image.in_fractions):
            found, expected = ("pixels", "fractions") if image.in_fractions else ("fractions", "pixels")
            message = f"has the numbers {_spell(box.numbers)} ({box.place}), which look like {found}, not {expected}."
            raise RejectedImageError("bbox", "wrong units", f"{message} Correct the annotation.")
        xmin, ymin, xmax, ymax = box.corners
        given = xmin, ymin, xmax, ymax = xmin * scale_x, ymin * scale_y, xmax * scale_x, ymax * scale_y
        inside = max(0.0, xmin), max(0.0, ymin), min(float(width), xmax), min(float(height), ymax)

        if not all(map(math.isfinite, given)):
            flaw = "is not four finite numbers"
        elif inside[2] - inside[0] <= _THINNEST * width or inside[3] - inside[1] <= _THINNEST * height:
            flaw = f"lies outside the {width} x {height} image" if xmin < xmax and ymin < ymax else "has no area"
        else:
            kept.append((box, inside))
            if max(-xmin, xmax - width) > _ROUNDING * width or max(-ymin, ymax - height) > _ROUNDING * height:
                what = f"the {box.label} box {_spell(given)} ({box.place}) overhangs the {width} x {height} image"
                if settings.overhanging_boxes == "reject":
                    raise RejectedImageError(
                        "bbox", "box overhangs", f"is faulty: {what}. `overhanging_boxes: clip` would clip it."
                    )
                changes.append((box.place, "box clipped", f"{what}, and was clipped to {_spell(inside)}."))
            continue
        what = f"the {box.label} box {_spell(given)} ({box.place}) {flaw}"
        if settings.empty_boxes == "reject" or (settings.overhanging_boxes == "reject" and "outside" in flaw):
            raise RejectedImageError(
                "bbox", "box has no area", f"is faulty: {what}. `empty_boxes: drop` would drop it."
            )
        changes.append((box.place, "box dropped", f"{what}, and was dropped."))
    return kept, changes


def _spell(corners: Corners) -> str:
    return "[" + ", ".join(f"{number:.6g}" for number in corners) + "]"
