"""Tells a mistake that runs through a whole dataset, of units or of column order, from a few bad boxes."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from shardwright.records.dtypes import Array
from shardwright.records.errors import DataError
from shardwright.transforms.detection.annotations import LAYOUTS, AnnotatedImage, Corners
from shardwright.transforms.detection.box_table import BoxTable
from shardwright.transforms.detection.framing import (
    EITHER_KEY,
    LIKELY_ENLARGED,
    LIKELY_MISSTATED,
    LIKELY_SHRUNK,
    MISSTATED,
    RESIZED,
)

_SLACK = 0.02  # of the image's side: an overhang that annotation tools commonly leave
_FAR = 0.1  # one that they do not
_FEWEST_MISFITS = 4  # fewer could fit another layout by chance
_MANY = 20  # images: of so many that were shrunk, some would have a box beyond their new size
_EXAMPLES = 8
_ANYWAY = "If the boxes are right as they are, set `trust_boxes: true`."


@dataclass
class BoxEvidence:
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, dict[Corners | str, str]] = field(default_factory=dict)  # by finding, for distinct numbers
    by_stamp: dict[str, dict[int, int]] = field(default_factory=dict)  # the counts of one batch; they do not merge

    def weigh(self, table: BoxTable) -> None:
        bounds, corners = np.where(table.in_fractions[:, None], 1, table.sizes), table.corners
        low, high = corners[:, :2], corners[:, 2:]
        has_right_units = table.is_finite & ~table.has_wrong_units
        is_misfit = has_right_units & ~_fits(corners, bounds)
        is_reversed = is_misfit & (low > high).any(axis=1)
        is_outside = is_misfit & ~is_reversed & ((low >= bounds) | (high <= 0)).any(axis=1)
        is_flat = has_right_units & ~is_misfit & (low == high).any(axis=1)
        findings = {
            "lost": ~table.is_finite | is_reversed | is_outside | is_flat,
            "pixels": table.has_wrong_units & table.in_fractions,
            "fractions": table.has_wrong_units & ~table.in_fractions,
            "misfit": is_misfit,
            "far": is_misfit & ~_fits(corners, bounds, _FAR),
            "outside": is_outside,
        }
        for finding, applies in ({"boxes": np.ones(len(table.boxes), bool)} | findings).items():
            owners, counts = np.unique(table.owners[applies], return_counts=True)
            stamps = [table.images[owner].origin.stamp for owner in owners.tolist()]
            self.by_stamp[finding] = dict(zip(stamps, counts.tolist(), strict=True))
        self.counts["boxes"] += len(table.boxes)
        for layout in LAYOUTS:
            self.counts[layout] += int(_fits(table.read_as(layout), bounds).sum())
        for finding, applies in findings.items():
            self.counts[finding] += int(applies.sum())
            for row in np.flatnonzero(applies).tolist():
                if len(examples := self.examples.setdefault(finding, {})) >= _EXAMPLES:
                    break
                box, image, (width, height) = table.boxes[row], table.images[table.owners[row]], table.sizes[row]
                numbers = ", ".join(f"{number:g}" for number in box.numbers)
                where = f"{image.origin.file}, {box.place}"
                examples[box.numbers] = f"[{numbers}] on the {width} x {height} image {image.name} ({where})"

    def add_mismatch(self, finding: str, image: AnnotatedImage) -> None:
        """Of an image whose size is not its annotation's."""
        self.counts[finding] += 1
        self.by_stamp.setdefault(finding, {})[image.origin.stamp] = 1
        if len(examples := self.examples.setdefault(finding, {})) < _EXAMPLES:
            examples[image.name] = f"{image.name} ({image.origin.file})"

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
        self._require_one_story()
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

    def _require_one_story(self) -> None:
        """What is likely for one image whose boxes fit both sizes is not, if the other images show the opposite."""
        counts = self.counts
        for likely, same, opposite, words in (
            (LIKELY_SHRUNK, RESIZED, MISSTATED, "only the image"),
            (LIKELY_ENLARGED, RESIZED, MISSTATED, "only the image"),
            (LIKELY_MISSTATED, MISSTATED, RESIZED, "only the stated size"),
        ):
            if counts[likely] and counts[opposite] > counts[same]:
                raise DataError(
                    f"Images are not of the size that their annotations state. The boxes of {counts[opposite]:,} fit "
                    f"{words}, such as {self._example(opposite)}, and those of {counts[likely]:,} fit both sizes, such "
                    f"as {self._example(likely)}. {EITHER_KEY}"
                )
        if counts[LIKELY_SHRUNK] >= _MANY and not counts[RESIZED]:
            raise DataError(
                f"{counts[LIKELY_SHRUNK]:,} images are smaller than their annotations state, such as "
                f"{self._example(LIKELY_SHRUNK)}, but all their boxes fit both sizes. {EITHER_KEY}"
            )

    def _example(self, finding: str) -> str:
        return min(self.examples.get(finding, {}).values(), default="some that are published already")

    def _error(self, finding: str, words: str, remedy: str) -> DataError:
        example = self._example(finding)
        return DataError(
            f"{self.counts[finding]:,} of {self.counts['boxes']:,} boxes {words}, such as {example}. {remedy} {_ANYWAY}"
        )


def _fits(corners: Array, bounds: Array, slack: float = _SLACK) -> Array:
    low, high = corners[:, :2], corners[:, 2:]
    fits = (-slack * bounds <= low) & (low <= high) & (high <= (1 + slack) * bounds)
    return fits[:, 0] & fits[:, 1]
