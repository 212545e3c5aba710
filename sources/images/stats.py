"""What the annotations hold, as far as the plan depends on it."""

from dataclasses import dataclass, field
from typing import Any

from shardwright.columns.packed import Packed
from shardwright.sources.images.annotations import Classes


@dataclass
class ImageStats:
    declared: dict[int, list[tuple[int, Classes]]] = field(default_factory=dict)  # by work, each with its source
    used: set[tuple[int, str, int | None]] = field(default_factory=set)  # each class's source, name and id, as given
    keys: dict[int, Packed[Any]] = field(default_factory=dict)  # by work: what identifies each image
    stored: dict[int, list[str]] = field(default_factory=dict)  # by work: the files that hold its parsed annotations
    has_masks: bool = False
    keypoints: int = 0  # the most that an object has

    def merge(self, other: "ImageStats") -> None:
        self.declared |= other.declared
        self.used |= other.used
        self.keys |= other.keys
        self.stored |= other.stored
        self.has_masks |= other.has_masks
        self.keypoints = max(self.keypoints, other.keypoints)
