"""EXIF orientation: the turn or flip between an image as it is stored and as it is meant to be seen."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from shardwright.records.dtypes import Array


@dataclass(frozen=True)
class Turn:
    """Swaps the axes, and then flips them."""

    swap: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @staticmethod
    def to_upright(orientation: object) -> "Turn":
        return next((turn for number, turn in _TO_UPRIGHT.items() if number == orientation), NO_TURN)

    @property
    def inverse(self) -> "Turn":
        return Turn(True, self.flip_y, self.flip_x) if self.swap else self

    def size(self, size: tuple[int, int]) -> tuple[int, int]:
        return (size[1], size[0]) if self.swap else size

    def points(self, points: Array, size: tuple[int, int]) -> Array:
        """`points` has x and y on its last axis, in an image of `size` before the turn."""
        swapped = points[..., ::-1] if self.swap else points
        return np.where([self.flip_x, self.flip_y], np.array(self.size(size)) - swapped, swapped)

    def image(self, image: Image.Image) -> Image.Image:
        steps = Image.Transpose.TRANSPOSE, Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM
        for is_needed, step in zip((self.swap, self.flip_x, self.flip_y), steps, strict=True):
            image = image.transpose(step) if is_needed else image
        return image


NO_TURN = Turn()
_TO_UPRIGHT = {
    2: Turn(flip_x=True),
    3: Turn(flip_x=True, flip_y=True),
    4: Turn(flip_y=True),
    5: Turn(swap=True),
    6: Turn(swap=True, flip_x=True),
    7: Turn(swap=True, flip_x=True, flip_y=True),
    8: Turn(swap=True, flip_y=True),
}
