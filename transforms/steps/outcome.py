"""How a build ended. The graph writes this to a file, since under a template no process is waiting for it."""

from pydantic import BaseModel


class BuildResult(BaseModel):
    """A published version."""

    version: str
    path: str  # the version's folder
    records: dict[str, int]  # by split
    rejected: int
    filtered: int  # by `where`, `last` and `preprocess`
    is_trial: bool
    shards: dict[str, int]  # `written` and `reused`
    changes: dict[str, int]  # to images and boxes, by reason
    leaks: int  # images whose bytes are in more than one split
    left_out: list[str]  # the input's columns that are not stored
    warnings: list[str]


class Failure(BaseModel):
    message: str
    exit_status: int


class Outcome(BaseModel):
    result: BuildResult | None = None
    failure: Failure | None = None
