"""What the inputs hold, as far as the plan depends on it."""

from dataclasses import dataclass, field

from shardwright.transforms.inference.observation import Observation


@dataclass
class Survey:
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
        return self

    @property
    def names(self) -> list[str]:
        return sorted(self.columns, key=self.first_seen.__getitem__)
