"""Waits for a job on a cluster, and tells one that has failed from one that is only out of sight."""

import logging
import re
import time
from typing import Any

from shardwright.records.errors import ShardwrightError

LOST_POLLS, POLL_SECONDS = 60, 10  # so many in a row, and Beam itself repeats a request that gets no answer or a 5xx
_log = logging.getLogger("shardwright")


class JobError(ShardwrightError):
    """The runner gave up on the job."""


class UnretriedJobError(JobError):
    """At its first fault. Flink 1 takes a batch job's restart strategy from the cluster alone, which may have none."""


class LostJobError(JobError):
    """Nothing is known of the job, which may still be running."""


def wait_for(job: Any, dataflow_runner: Any = None) -> None:
    try:
        _poll_dataflow(job, dataflow_runner) if dataflow_runner else _follow(job)
    except KeyboardInterrupt:
        try:
            job.cancel()
        except Exception:  # a job server that was started here may have had the signal too
            _log.warning("The job could not be cancelled. It will publish nothing, but stop it on the runner.")
        raise


def gist(what: str, error: object) -> list[str]:
    """Without the frames of Python's and Java's tracebacks."""
    lines = [line for line in str(error).splitlines() if line.strip() and not re.match(r"\s|Traceback|During", line)]
    first, *others = [line[:1000] for line in dict.fromkeys(lines)][:12] or [type(error).__name__]
    return [f"{what}: {first}", *(f"  | {line}" for line in others)]


def _follow(job: Any) -> None:
    import grpc

    try:
        job.wait_until_finish()
    except grpc.RpcError as error:
        raise _lost("the job", error) from error
    except Exception as error:
        is_unretried = any("NoRestartBackoffTimeStrategy" in str(message) for message in getattr(job, "_messages", ()))
        kind = UnretriedJobError if is_unretried else JobError
        raise kind(*gist("The job failed", error), "The runner's own logs say more.") from error


def _poll_dataflow(job: Any, runner: Any) -> None:
    """Beam's `wait_until_finish` raises after one refused poll, and while a job is being cancelled."""
    lost = 0
    while True:
        try:
            _, lost = job.state, 0
            runner.poll_for_job_completion(runner, job, None)  # which also logs the job's messages
        except Exception as error:
            if (lost := lost + 1) >= LOST_POLLS:
                raise _lost(f"the Dataflow job {job.job_id()}", error) from error
        if job.is_in_terminal_state():
            break
        time.sleep(POLL_SECONDS)
    if job.state != "DONE":
        cause = getattr(runner, "last_error_msg", None) or "it gave no reason"
        raise JobError(*gist(f"The Dataflow job {job.job_id()} ended as {job.state}", cause), "Its own logs say more.")


def _lost(job: str, error: Exception) -> LostJobError:
    return LostJobError(
        *gist(f"Contact with {job} was lost", error),
        "It may still be running, and will publish if it succeeds. Nothing was cleared. Look for it on the runner.",
    )
