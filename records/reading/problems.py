"""What validation finds."""

from dataclasses import dataclass, field

from shardwright.records.errors import as_lines, counted, shown

Finding = tuple[str | None, str]  # the feature, and a message

CRC_MISMATCH = "the record's bytes do not match their CRC: they changed after it was written."
KEPT_A_SHARD = 100


@dataclass(frozen=True)
class Problem:
    file: str
    record: int | None  # from 0, within the file
    offset: int | None  # of the record's first byte, after any decompression
    feature: str | None
    message: str
    count: int = 1  # of the records that this stands for

    @staticmethod
    def of_file(file: str, message: str) -> "Problem":
        return Problem(file, None, None, None, message)

    def __str__(self) -> str:
        place = "" if self.record is None else f", record {self.record} (byte {self.offset})"
        return f"{shown(self.file, 4096)}{place}: {self.message}"


@dataclass
class ShardReport:
    file: str
    records: int = 0
    problems: list[Problem] = field(default_factory=list)

    @property
    def is_full(self) -> bool:
        """A shard that is wrong throughout would otherwise give a problem a record."""
        return len(self.problems) >= KEPT_A_SHARD


def describe_problems(problems: list[Problem], most: int = 10) -> str:
    lines = [str(problem) for problem in problems[:most]]
    if len(problems) > most:
        lines.append(f"... and {counted(len(problems) - most, 'more problem')}.")
    return as_lines(*lines)
