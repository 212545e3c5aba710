"""Tells a mistake that runs through a whole dataset, of units or of column order, from a few bad boxes."""

import numpy as np

from shardwright.columns.box_evidence import EXAMPLES, BoxEvidence
from shardwright.records.dtypes import Array
from shardwright.records.errors import DataError
from shardwright.sources.images import framing
from shardwright.sources.images.annotations import LAYOUTS, AnnotatedImage
from shardwright.sources.images.box_table import BoxTable

_SLACK = 0.02  # of the image's side: an overhang that annotation tools commonly leave
_FAR = 0.1  # one that they do not
_FEWEST_MISFITS = 4  # fewer could fit another layout by chance
_MANY = 20  # images: of so many that were shrunk, some would have a box beyond their new size
_ANYWAY = "If the boxes are right as they are, set `trust_boxes: true`."


def weigh_boxes(evidence: BoxEvidence, table: BoxTable) -> None:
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
        source_hashes = [table.images[owner].origin.source_hash for owner in owners.tolist()]
        evidence.by_source_hash[finding] = dict(zip(source_hashes, counts.tolist(), strict=True))
    evidence.counts["boxes"] += len(table.boxes)
    for layout in LAYOUTS:
        evidence.counts[layout] += int(_fits(table.read_as(layout), bounds).sum())
    for finding, applies in findings.items():
        evidence.counts[finding] += int(applies.sum())
        for row in np.flatnonzero(applies).tolist():
            if len(examples := evidence.examples.setdefault(finding, {})) >= EXAMPLES:
                break
            box, image, (width, height) = table.boxes[row], table.images[table.owners[row]], table.sizes[row]
            numbers = ", ".join(f"{number:g}" for number in box.numbers)
            where = f"{image.origin.file}, {box.place}"
            examples[box.numbers] = f"[{numbers}] on the {width} x {height} image {image.name} ({where})"


def add_mismatch(evidence: BoxEvidence, finding: str, image: AnnotatedImage) -> None:
    """Of an image whose size is not its annotation's."""
    evidence.counts[finding] += 1
    evidence.by_source_hash.setdefault(finding, {})[image.origin.source_hash] = 1
    if len(examples := evidence.examples.setdefault(finding, {})) < EXAMPLES:
        examples[image.name] = f"{image.name} ({image.origin.file})"


def require_sense(evidence: BoxEvidence) -> None:
    counts, total = evidence.counts, evidence.counts["boxes"]
    for found, expected in (("pixels", "fractions"), ("fractions", "pixels")):
        if counts[found] and 2 * counts[found] >= total:
            raise _error(evidence, found, f"look like {found} where {expected} belong", f"Set `source.units: {found}`.")
    _require_one_story(evidence)
    if len(evidence.examples.get("far", ())) >= _FEWEST_MISFITS and 10 * counts["misfit"] >= total:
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
            raise _error(evidence, "misfit", "do not fit their images", remedy)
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
            raise _error(evidence, finding, words, remedy)


def _require_one_story(evidence: BoxEvidence) -> None:
    """What is likely for one image whose boxes fit both sizes is not, if the other images show the opposite."""
    counts = evidence.counts
    for likely, same, opposite, words in (
        (framing.LIKELY_SHRUNK, framing.RESIZED, framing.MISSTATED, "only the image"),
        (framing.LIKELY_ENLARGED, framing.RESIZED, framing.MISSTATED, "only the image"),
        (framing.LIKELY_MISSTATED, framing.MISSTATED, framing.RESIZED, "only the stated size"),
    ):
        if counts[likely] and counts[opposite] > counts[same]:
            raise DataError(
                f"Images are not of the size that their annotations state. The boxes of {counts[opposite]:,} fit "
                f"{words}, such as {_example(evidence, opposite)}, and those of {counts[likely]:,} fit both sizes, "
                f"such as {_example(evidence, likely)}. {framing.EITHER_KEY}"
            )
    if counts[framing.LIKELY_SHRUNK] >= _MANY and not counts[framing.RESIZED]:
        raise DataError(
            f"{counts[framing.LIKELY_SHRUNK]:,} images are smaller than their annotations state, such as "
            f"{_example(evidence, framing.LIKELY_SHRUNK)}, but all their boxes fit both sizes. {framing.EITHER_KEY}"
        )


def _example(evidence: BoxEvidence, finding: str) -> str:
    return min(evidence.examples.get(finding, {}).values(), default="some that are published already")


def _error(evidence: BoxEvidence, finding: str, words: str, remedy: str) -> DataError:
    example, counts = _example(evidence, finding), evidence.counts
    return DataError(f"{counts[finding]:,} of {counts['boxes']:,} boxes {words}, such as {example}. {remedy} {_ANYWAY}")


def _fits(corners: Array, bounds: Array, slack: float = _SLACK) -> Array:
    low, high = corners[:, :2], corners[:, 2:]
    fits = (-slack * bounds <= low) & (low <= high) & (high <= (1 + slack) * bounds)
    return fits[:, 0] & fits[:, 1]
