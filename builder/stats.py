"""The totals of encoding. They merge to the same result in any order, and do not grow with the records or files."""

from collections import Counter
from dataclasses import dataclass, field

from shardwright.builder.rejects import Rejects
from shardwright.builder.splits.given import Partition
from shardwright.columns.box_evidence import BoxEvidence
from shardwright.columns.left_out import LeftOut


@dataclass
class EncodeStats:
    fresh: int = 0  # records that this build has read
    resumed: int = 0  # of those, the ones that a dead build had encoded
    read: int = 0  # with the published ones that stay, and their rejects
    carried: int = 0  # of the records that are kept, those from the published version
    filtered: int = 0
    dropped: int = 0  # of the records that are kept, the copies that `duplicates: drop` has left out after all
    moved: int = 0  # published records that are now in another split, with their equals
    rejects: Rejects = field(default_factory=Rejects)
    changes: Rejects = field(default_factory=Rejects)
    evidence: BoxEvidence = field(default_factory=BoxEvidence)
    partitions: Counter[Partition] = field(default_factory=Counter)  # the new records that are kept
    splits: Counter[str] = field(default_factory=Counter)  # with the published ones that stay
    copies: Counter[str] = field(default_factory=Counter)  # by split: those that `duplicates: apart` would spread
    present: Counter[str] = field(default_factory=Counter)  # by feature
    columns: set[str] = field(default_factory=set)  # all that the inputs have
    identity_columns: set[str] = field(default_factory=set)
    left_out: LeftOut = field(default_factory=LeftOut)

    @property
    def kept(self) -> int:
        return self.read - self.rejects.total

    def count(self, partition: Partition, records: int) -> None:
        self.partitions[partition] += records
        self.splits[partition.split] += records

    def merge(self, other: "EncodeStats") -> "EncodeStats":
        for name, theirs in vars(other).items():
            if isinstance(theirs, int):
                setattr(self, name, getattr(self, name) + theirs)
            elif isinstance(theirs, Counter | set):
                getattr(self, name).update(theirs)
            else:
                getattr(self, name).merge(theirs)
        return self
