"""Tells a mistake that runs through a whole dataset, of units or of column order, from a few bad boxes."""

import math
from collections import Counter
from dataclasses import dataclass, field

from shardwright.records.errors import DataError
from shardwright.transforms.detection.annotations import LAYOUTS, AnnotatedImage, Box, Corners

_SLACK = 0.02  # of the image's side: an overhang that annotation tools commonly leave
_FAR = 0.1  # one that they do not
_FEWEST_MISFITS = 4  # fewer could fit another layout by chance
_EXAMPLES = 8
_ANYWAY = "If the boxes are right as they are, set `trust_boxes: true`."


@dataclass
class BoxEvidence:
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, dict[Corners, str]] = field(default_factory=dict)  # by finding, for distinct numbers

    def weigh(self, image: AnnotatedImage, box: Box, size: tuple[int, int]) -> None:
        bounds = (1, 1) if image.in_fractions else size
        xmin, ymin, xmax, ymax = box.corners
        findings = ["boxes"]
        if not all(map(math.isfinite, box.numbers)):
            findings.append("lost")
        elif has_wrong_units(box, size, image.in_fractions):
            findings.append("pixels" if image.in_fractions else "fractions")
        elif not _fits(box.corners, bounds):
            findings += ["misfit"] if _fits(box.corners, bounds, _FAR) else ["misfit", "far"]
            if xmin > xmax or ymin > ymax:
                findings.append("lost")
            elif xmin >= bounds[0] or ymin >= bounds[1] or xmax <= 0 or ymax <= 0:
                findings += ["lost", "outside"]
        elif xmin == xmax or ymin == ymax:
            findings.append("lost")
        counts = self.counts
        for finding in findings:
            counts[finding] += 1
        for layout, corners in LAYOUTS.items():
            counts[layout] += _fits(corners(*box.numbers), bounds)
        for finding in findings[1:]:
            if len(examples := self.examples.setdefault(finding, {})) < _EXAMPLES:
                numbers = ", ".join(f"{number:g}" for number in box.numbers)
                where = f"{image.origin.file}, {box.place}"
                examples[box.numbers] = f"[{numbers}] on the {size[0]} x {size[1]} image {image.name} ({where})"

    def merge(self, other: "BoxEvidence") -> None:
        self.counts += other.counts
        for finding, examples in other.examples.items():
            both = self.examples.get(finding, {}) | examples
            self.examples[finding] = dict(sorted(both.items(), key=lambda item: item[1])[:_EXAMPLES])

    def require_sense(self) -> None:
        counts, total = self.counts, self.counts["boxes"]
        for found, expected in (("pixels", "fractions"), ("fractions", "pixels")):
            if counts[found] and 2 * counts[found] >= total:
                raise self._error(found, f"look like {found} where {expected} belong", f"Set `source.units: {found}`.")
        if len(self.examples.get("far", ())) >= _FEWEST_MISFITS and 10 * counts["misfit"] >= total:
            fitting = [
                layout
                for layout in sorted(LAYOUTS, key=lambda one: -counts[one])
                if total - counts[layout] <= counts["misfit"] // 5
            ]
            if fitting:
                remedy = (
                    f"The order of the numbers looks wrong: they fit when read as {' or '.join(fitting)}. "
                    f"Set `source.box_format: {fitting[0]}`."
                )
                raise self._error("misfit", "do not fit their images", remedy)
        remedy = (
            "Check that `source.images` has the images at the size that was annotated, and check `source.units` and "
            "`source.box_format`."
        )
        for finding, fewest, words in (
            ("outside", 2, "lie wholly outside their images"),
            ("lost", 5, "have no area inside their images"),
            ("misfit", 8, "do not fit their images"),
        ):
            if counts[finding] >= fewest and 2 * counts[finding] > total:
                raise self._error(finding, words, remedy)

    def _error(self, finding: str, words: str, remedy: str) -> DataError:
        example = min(self.examples[finding].values())
        return DataError(
            f"{self.counts[finding]:,} of {self.counts['boxes']:,} boxes {words}, such as {example}. {remedy} {_ANYWAY}"
        )


def has_wrong_units(box: Box, size: tuple[int, int], in_fractions: bool) -> bool:
    numbers = box.numbers
    if not all(map(math.isfinite, numbers)):
        return False
    if in_fractions:
        return max(numbers) > 2
    return min(size) > 2 and max(map(abs, numbers)) <= 1.1 and any(number % 1 for number in numbers)


def _fits(corners: Corners, bounds: tuple[int, int], slack: float = _SLACK) -> bool:
    xmin, ymin, xmax, ymax = corners
    width, height = bounds
    return -slack * width <= xmin <= xmax <= (1 + slack) * width and (
        -slack * height <= ymin <= ymax <= (1 + slack) * height
    )
