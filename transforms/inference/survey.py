"""What the inputs hold, as far as the plan depends on it."""

from dataclasses import dataclass, field
from typing import Any

from shardwright.transforms.columns.batch import Batch
from shardwright.transforms.columns.selection import parents_of
from shardwright.transforms.inference.observation import Observation, observe_batch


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
    faults: list[tuple[int, str]] = field(default_factory=list)  # the first, in case no record is sound
    first_seen: dict[str, tuple[int, int]] = field(default_factory=dict)  # work and position: the features' order

    def add_batch(self, work: int, batch: Batch) -> None:
        self.add(work, observe_batch(batch))
        if batch.faults and not self.faults:
            position, feature, _, message = min(batch.faults, key=lambda fault: fault.position)
            self.faults = [(work, f"{batch.place(position)}: {feature or 'the record'} {message}")]

    def add(self, work: int, observations: dict[str, Observation]) -> None:
        for name, observation in observations.items():
            self.first_seen.setdefault(name, (work, len(self.columns)))
            self.columns.setdefault(name, Observation()).merge(observation)

    def merge(self, other: "Survey") -> "Survey":
        for name, observation in other.columns.items():
            self.columns.setdefault(name, Observation()).merge(observation)
            self.first_seen[name] = min(self.first_seen.get(name, other.first_seen[name]), other.first_seen[name])
        self.faults = sorted(self.faults + other.faults)[:1]
        self.images.merge(other.images)
        return self

    def observation_of(self, name: str) -> Observation:
        """With the lists of objects that it is a field of: they have a length even where no object has the field."""
        seen = Observation()
        seen.merge(self.columns.get(name, seen))
        for parent in parents_of(name):
            lists = self.columns.get(parent, Observation())
            if lists.least_rank or lists.holds_objects:
                seen.merge(
                    Observation(
                        least_rank=lists.least_rank, sizes=lists.sizes[: max(len(seen.sizes), lists.least_rank)]
                    )
                )
        return seen

    @property
    def names(self) -> list[str]:
        return sorted(self.columns, key=self.first_seen.__getitem__)
