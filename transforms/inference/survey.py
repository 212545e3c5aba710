"""What the inputs hold, as far as the plan depends on it."""

from dataclasses import dataclass, field
from typing import Any

from shardwright.transforms.columns.selection import parents_of
from shardwright.transforms.inference.observation import Observation


@dataclass
class ImageSurvey:
    declared: dict[int, list[str]] = field(default_factory=dict)  # by work: the classes that files declare
    classes: set[str] = field(default_factory=set)  # those that are used
    keys: dict[int, list[Any]] = field(default_factory=dict)  # by work: what identifies each image
    has_masks: bool = False
    keypoints: int = 0  # the most that an object has

    def merge(self, other: "ImageSurvey") -> None:
        self.declared |= other.declared
        self.classes |= other.classes
        self.keys |= other.keys
        self.has_masks |= other.has_masks
        self.keypoints = max(self.keypoints, other.keypoints)


@dataclass
class Survey:
    images: ImageSurvey = field(default_factory=ImageSurvey)
    columns: dict[str, Observation] = field(default_factory=dict)
    first_seen: dict[str, tuple[int, int]] = field(default_factory=dict)  # work and position: the features' order

    def add(self, work: int, observations: dict[str, Observation]) -> None:
        for name, observation in observations.items():
            self.first_seen.setdefault(name, (work, len(self.columns)))
            self.columns.setdefault(name, Observation()).merge(observation)

    def merge(self, other: "Survey") -> "Survey":
        for name, observation in other.columns.items():
            self.columns.setdefault(name, Observation()).merge(observation)
            self.first_seen[name] = min(self.first_seen.get(name, other.first_seen[name]), other.first_seen[name])
        self.images.merge(other.images)
        return self

    def observation_of(self, name: str) -> Observation:
        """An empty list of objects is an empty list of each of their fields."""
        seen = Observation()
        seen.merge(self.columns.get(name, seen))
        for parent in parents_of(name):
            if rank := self.columns.get(parent, Observation()).least_rank:
                seen.merge(Observation(least_rank=rank, sizes=[{None}] * rank))
        return seen

    @property
    def names(self) -> list[str]:
        return sorted(self.columns, key=self.first_seen.__getitem__)
