"""What the encoding of some work has found. Tallies merge to the same result in any order."""

from collections import Counter
from dataclasses import dataclass, field

from shardwright.builder.findings import ImageFindings
from shardwright.builder.rejects import Rejects
from shardwright.builder.reuse.ledger import FILTERED, Ledger
from shardwright.builder.shuffle.spill import Spilled
from shardwright.builder.shuffle.splits import Partition
from shardwright.columns.batch import Batch
from shardwright.columns.left_out import LeftOut
from shardwright.columns.packed import Packed
from shardwright.records.manifest import InputFile


@dataclass
class EncodeStats:
    read: int = 0
    filtered: int = 0
    files: Packed[InputFile] = field(default_factory=Packed)  # those that only reading names
    given_splits: set[tuple[str, str]] = field(default_factory=set)  # input and split
    carried: int = 0  # of the records that are kept, those from the published version
    ledger: Ledger = field(default_factory=Ledger)
    rejects: Rejects = field(default_factory=Rejects)
    changes: Rejects = field(default_factory=Rejects)
    images: ImageFindings = field(default_factory=ImageFindings)
    partitions: dict[Partition, Spilled] = field(default_factory=dict)
    records: dict[str, int] = field(default_factory=dict)  # by split, once the shards are laid out
    present: Counter[str] = field(default_factory=Counter)  # by feature, among the new records that are kept
    columns: set[str] = field(default_factory=set)  # all that the inputs have
    left_out: LeftOut = field(default_factory=LeftOut)

    @property
    def kept(self) -> int:
        return self.read - self.rejects.total

    def note_batch(self, batch: Batch) -> None:
        self.read += len(batch)
        self.filtered += batch.filtered.total()
        self.ledger.add(FILTERED, batch.filtered)
        self.files.extend(batch.files)
        self.columns |= batch.column_names
        self.left_out.merge(batch.left_out)
        if batch.split and not batch.images:
            self.given_splits.update((origin.file, batch.split) for origin in batch.origins)
        if batch.images:
            self.images.evidence.merge(batch.images.evidence)
            self.ledger.add_source_hashes(batch.images.source_hashes)
            for finding, counts in batch.images.evidence.by_source_hash.items():
                self.ledger.add(finding, counts)

    def merge(self, other: "EncodeStats") -> "EncodeStats":
        self.read += other.read
        self.filtered += other.filtered
        self.files.extend(other.files)
        self.given_splits |= other.given_splits
        self.carried += other.carried
        self.ledger.merge(other.ledger)
        self.rejects.merge(other.rejects)
        self.changes.merge(other.changes)
        self.images.merge(other.images)
        for name, spilled in other.partitions.items():
            self.partitions.setdefault(name, Spilled()).merge(spilled)
        self.records |= other.records
        self.present += other.present
        self.columns |= other.columns
        self.left_out.merge(other.left_out)
        return self
