"""The boxes of many images as arrays, with one row a box."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from shardwright.records.dtypes import Array
from shardwright.sources.images.annotations import LAYOUTS, AnnotatedImage


class BoxTable:
    def __init__(self, images: Sequence[AnnotatedImage], sizes: Sequence[tuple[int, int]]) -> None:
        """`sizes` are the images' widths and heights as they were annotated."""
        self.images = images
        self.boxes = [box for image in images for box in image.boxes]
        self.owners = np.repeat(np.arange(len(images)), [len(image.boxes) for image in images])
        self.sizes = np.array(sizes, np.int64).reshape(-1, 2)[self.owners]
        self.in_fractions = np.array([image.in_fractions for image in images], bool)[self.owners]
        self.numbers = np.array([box.numbers for box in self.boxes], np.float64).reshape(-1, 4)

    def read_as(self, layout: str) -> Array:
        """The corners that the numbers would give, in the annotation's own units."""
        with np.errstate(all="ignore"):
            return np.column_stack(LAYOUTS[layout](*self.numbers.T))

    @cached_property
    def corners(self) -> Array:
        corners, layouts = np.empty_like(self.numbers), [box.layout for box in self.boxes]
        for layout in set(layouts):
            has_it = np.array([own == layout for own in layouts])
            corners[has_it] = self.read_as(layout)[has_it]
        return corners

    @cached_property
    def is_finite(self) -> Array:
        return np.asarray(np.isfinite(self.numbers).all(axis=1))

    @cached_property
    def has_wrong_units(self) -> Array:
        numbers = self.numbers
        like_pixels = numbers.max(axis=1) > 2
        is_small = (self.sizes.min(axis=1) > 2) & (np.abs(numbers).max(axis=1) <= 1.1)
        like_fractions = is_small & (numbers != np.trunc(numbers)).any(axis=1)
        return self.is_finite & np.where(self.in_fractions, like_pixels, like_fractions)
