"""How boxes fit their images, counted so that a mistake of the whole dataset can be told from a few bad boxes."""

from collections import Counter
from dataclasses import dataclass, field

EXAMPLES = 8


@dataclass
class BoxEvidence:
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, dict[tuple[float, float, float, float] | str, str]] = field(
        default_factory=dict
    )  # by finding, for distinct numbers
    by_source_hash: dict[str, dict[int, int]] = field(
        default_factory=dict
    )  # the counts of one batch; they do not merge

    def merge(self, other: "BoxEvidence") -> None:
        self.counts += other.counts
        for finding, examples in other.examples.items():
            both = self.examples.get(finding, {}) | examples
            self.examples[finding] = dict(sorted(both.items(), key=lambda item: item[1])[:EXAMPLES])
