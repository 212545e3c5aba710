"""What reading images finds, besides the records."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from shardwright.columns.box_evidence import BoxEvidence
from shardwright.columns.packed import Packed


@dataclass
class ImageFindings:
    evidence: BoxEvidence = field(default_factory=BoxEvidence)
    placed: Packed[tuple[int, str, str]] = field(default_factory=Packed)  # each stored image's hash, split and name

    def merge(self, other: "ImageFindings") -> None:
        self.evidence.merge(other.evidence)
        self.placed.extend(other.placed)

    def repeated(self) -> list[str]:
        """The images that more than one annotation has led to."""
        return sorted({name for (_, _, name), count in Counter(self.placed).items() if count > 1})

    def leaks(self) -> Iterator[dict[str, Any]]:
        """The images whose bytes are in more than one split."""
        by_hash = defaultdict(list)
        for content_hash, split, name in self.placed:
            by_hash[content_hash].append((split, name))
        for same in sorted(sorted(same) for same in by_hash.values() if len({split for split, _ in same}) > 1):
            yield {"images": [{"split": split, "image": name} for split, name in same]}
