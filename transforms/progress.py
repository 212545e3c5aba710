"""What flows through the graph: tasks for all workers, and the progress that is gathered between them.

The graph is one chain, with no side input. Flink gives each side input a result partition of its own, and a cluster
with the default memory has network buffers for eight. What all tasks of a step need is in a file that they name.
"""

import functools
import pickle
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shardwright.builder.job import Job
from shardwright.builder.outcome import BuildResult, Failure
from shardwright.builder.prescan import PrescanStats
from shardwright.builder.reuse.choosing import Choice
from shardwright.builder.reuse.shards import Kept, OldShard
from shardwright.builder.shuffle.routes import Routes
from shardwright.builder.shuffle.splits import Partition
from shardwright.builder.stats import EncodeStats
from shardwright.builder.write import Checked
from shardwright.columns.inference.stats import SchemaStats
from shardwright.columns.packed import Packed
from shardwright.columns.plan import Plan
from shardwright.records import storage
from shardwright.records.errors import ShardwrightError
from shardwright.records.manifest import InputFile
from shardwright.records.schema import Schema
from shardwright.settings.request import Request
from shardwright.sources.reader import Chunk


@dataclass
class Progress:
    """All that is known of a build, or one task's part of that. Parts merge to the same result in any order."""

    request: Request | None = None
    job: Job | None = None
    plan: Plan | None = None
    schema: Schema | None = None  # as it is stored, which is known only after encoding
    result: BuildResult | None = None
    chunks: list[Chunk] = field(default_factory=list)  # that wait for the next step
    originals: list[Chunk] = field(default_factory=list)  # before anything was left out, in case nothing can be
    kept: Kept | None = None  # the stamps that stay
    choice: Choice = field(default_factory=Choice)
    damage: list[str] = field(default_factory=list)  # in the published version
    old_shards: list[OldShard] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    newest_input: float = 0
    input_bytes: int = 0
    resumed: int = 0  # records that a dead build had encoded
    inputs: Packed[InputFile] = field(default_factory=Packed)
    prescanned: PrescanStats = field(default_factory=PrescanStats)
    survey: SchemaStats = field(default_factory=SchemaStats)
    tally: EncodeStats = field(default_factory=EncodeStats)
    shards: list[Checked] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)  # of shards that belong to no version
    failures: list[Failure] = field(default_factory=list)

    def merge(self, other: "Progress") -> "Progress":
        for name in ("request", "job", "plan", "schema", "result", "kept"):
            setattr(self, name, getattr(self, name) or getattr(other, name))
        for name in ("chunks", "originals", "damage", "old_shards", "reasons", "shards", "paths", "failures"):
            getattr(self, name).extend(getattr(other, name))
        self.newest_input = max(self.newest_input, other.newest_input)
        self.input_bytes += other.input_bytes
        self.resumed += other.resumed
        self.choice.merge(other.choice)
        self.inputs.extend(other.inputs)
        self.prescanned.merge(other.prescanned)
        self.survey.merge(other.survey)
        self.tally.merge(other.tally)
        return self


@dataclass(frozen=True)
class Context:
    """What all tasks of a step share."""

    job: Job
    plan: Plan | None = None
    schema: Schema | None = None
    routes: dict[Partition, Routes] = field(default_factory=dict)
    kept: Kept | None = None
    shards: int = 0  # that are written

    def store(self) -> str:
        path = self.job.new_scratch("contexts")
        storage.write(path, pickle.dumps(self, pickle.HIGHEST_PROTOCOL))
        return path


class Task(NamedTuple):
    key: str  # tasks of one key come to one worker
    item: Any
    context: str = ""  # the path of a Context; by default, that of the task that this one was made from


class Count(NamedTuple):
    """For one of Beam's metrics."""

    name: str
    number: int


@functools.lru_cache(maxsize=2)
def load_context(path: str) -> Context:
    try:
        return pickle.loads(storage.read(path))  # this build wrote it
    except FileNotFoundError:
        raise ShardwrightError(
            f"A worker cannot find {path}, which another has written. Every worker must see the same `output`: "
            "an object store, or a folder that is mounted on all of them."
        ) from None
