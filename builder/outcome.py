"""How a build ended. The graph writes this to a file, which is all that reaches the command from a cluster."""

import contextlib
import json
import logging

from pydantic import BaseModel

from shardwright.builder.job import Job
from shardwright.builder.reuse.resume import has_finished_work
from shardwright.records import storage
from shardwright.records.errors import (
    ConfigError,
    DataError,
    ShardwrightError,
    TransientError,
    as_lines,
    counted,
    lines_of,
    printable,
)
from shardwright.records.storage.finding import natural_order
from shardwright.settings.request import Request
from shardwright.sources.user_code import functions as user_code

_LASTING = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError, FileExistsError)
_SHOWN_FAILURES = 5
_log = logging.getLogger("shardwright")


class BuildResult(BaseModel):
    """A published version, or else what a dry run foresees, or a job that was made and not run."""

    version: str = ""
    path: str = ""  # the version's folder
    is_new: bool = False  # False if nothing had changed
    reasons: list[str] = []  # for a new version
    records: dict[str, int] = {}  # by split
    rejected: int = 0
    filtered: int = 0  # by `where`, `last` and `preprocess`
    resumed: int = 0  # records that a dead build had encoded
    is_trial: bool = False
    is_dry_run: bool = False
    shards: dict[str, int] = {"written": 0, "reused": 0}
    changes: dict[str, int] = {}  # to images and boxes, by reason
    leaks: int = 0  # images whose bytes are in more than one split
    left_out: list[str] = []  # the input's columns that are not stored
    passed_over: dict[str, tuple[int, str]] = {}  # all else that is not: by kind, how many and the place of one
    warnings: list[str] = []
    template: str | None = None  # where a job was written


class Failure(BaseModel):
    message: str
    exit_status: int
    is_transient: bool = False  # the next build may then go on from where this one stopped

    @staticmethod
    def of(error: Exception) -> "Failure":
        is_transient = isinstance(error, TransientError | OSError) and not isinstance(error, _LASTING)
        return Failure(
            message=as_lines(*lines_of(error)), exit_status=getattr(error, "exit_status", 1), is_transient=is_transient
        )

    def as_error(self) -> ShardwrightError:
        return (ConfigError if self.exit_status == ConfigError.exit_status else DataError)(*self.message.split("\n"))


class Outcome(BaseModel):
    result: BuildResult | None = None
    failure: Failure | None = None
    keeps_work: bool = False


_local_outcomes: dict[str, Outcome] = {}  # by token; not in a file, since the disk may be full


def to_json(ending: BuildResult | Outcome) -> str:
    """Not by pydantic, which refuses a path that is not UTF-8."""
    return json.dumps(ending.model_dump(), separators=(",", ":"))


def read_outcome(request: Request, *, forgets: bool = False) -> Outcome | None:
    if request.env.is_local:
        return _local_outcomes.pop(request.token, None) if forgets else _local_outcomes.get(request.token)
    path = request.staging.note_path("")
    return Outcome.model_validate(json.loads(storage.read(path))) if storage.is_file(path) else None


def conclude(request: Request, job: Job | None, result: BuildResult | None, failures: list[Failure]) -> Failure | None:
    """Leaves the outcome for the command, which clears up. With no command, it logs the result and clears up itself."""
    failure = _as_one(failures) if failures else None
    keeps_work = bool(failure and failure.is_transient and job and has_finished_work(job.scratch()))
    outcome = Outcome(result=result, failure=failure, keeps_work=keeps_work)
    if request.env.is_awaited and request.env.is_local:
        _local_outcomes[request.token] = outcome
    elif request.env.is_awaited:
        storage.write(request.staging.note_path(""), to_json(outcome).encode())
    elif result:
        _log.info("Published: %s", to_json(result))
        for warning in result.warnings:
            _log.warning("%s", printable(warning))
    with contextlib.suppress(ShardwrightError, OSError):  # what is left is no reason to call the build failed
        if job:
            if failure and failure.is_transient:  # they may be what fills the disk
                request.staging.sweep()
            request.staging.clear_version(job.version, keeps_work=keeps_work)
        if not request.env.is_awaited:
            user_code.shut_down(request.token)
            request.staging.tidy()
    return failure


def _as_one(failures: list[Failure]) -> Failure:
    messages = sorted({failure.message for failure in failures}, key=natural_order)
    shown, hidden = messages[:_SHOWN_FAILURES], len(messages) - _SHOWN_FAILURES
    more = [f"... and {counted(hidden, 'more error')}."] if hidden > 0 else []
    status, is_transient = max(one.exit_status for one in failures), all(one.is_transient for one in failures)
    return Failure(message="\n".join(shown + more), exit_status=status, is_transient=is_transient)
