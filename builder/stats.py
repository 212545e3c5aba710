"""The totals of encoding. They merge to the same result in any order, and do not grow with the records or files."""

from collections import Counter
from dataclasses import dataclass, field

from shardwright.builder.rejects import Rejects
from shardwright.builder.shuffle.splits import Partition
from shardwright.columns.box_evidence import BoxEvidence
from shardwright.columns.left_out import LeftOut


@dataclass
class EncodeStats:
    fresh: int = 0  # records that this build has read
    resumed: int = 0  # of those, the ones that a dead build had encoded
    read: int = 0  # with the published ones that stay, and their rejects
    carried: int = 0  # of the records that are kept, those from the published version
    filtered: int = 0
    rejects: Rejects = field(default_factory=Rejects)
    changes: Rejects = field(default_factory=Rejects)
    evidence: BoxEvidence = field(default_factory=BoxEvidence)
    partitions: Counter[Partition] = field(default_factory=Counter)  # the new records that are kept
    present: Counter[str] = field(default_factory=Counter)  # by feature, among those
    columns: set[str] = field(default_factory=set)  # all that the inputs have
    left_out: LeftOut = field(default_factory=LeftOut)

    @property
    def kept(self) -> int:
        return self.read - self.rejects.total

    def merge(self, other: "EncodeStats") -> "EncodeStats":
        self.fresh += other.fresh
        self.resumed += other.resumed
        self.read += other.read
        self.carried += other.carried
        self.filtered += other.filtered
        self.rejects.merge(other.rejects)
        self.changes.merge(other.changes)
        self.evidence.merge(other.evidence)
        self.partitions.update(other.partitions)
        self.present.update(other.present)
        self.columns |= other.columns
        self.left_out.merge(other.left_out)
        return self
