"""Calls functions in other processes: a build's workers, the user's code and TensorFlow.

Each is a fresh interpreter on a pair of pipes. The pools of multiprocessing and loky would outlive a killed build,
leave semaphores behind, import from the current folder, and refuse to start from a daemonic process.
"""

import contextlib
import fcntl
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import IO, Any

from shardwright.inspection.tuning import importing, tune_process
from shardwright.records.errors import ShardwrightError

_PIPE_BYTES = 1 << 20
_OUR_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # whose idle threads spin at first
    "CUDA_VISIBLE_DEVICES": "-1",
    # Or glibc hands each batch's memory back, for the kernel to zero again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


class ProcessEndedError(Exception):
    """Its argument is the process's exit status."""


class StoppedError(ShardwrightError):
    def __str__(self) -> str:
        return "The build was stopped."


class Pool:
    """Has a process for each thread that calls at the same time, so a crash fails one call only."""

    def __init__(
        self, start_up: Callable[[], object], log: IO[bytes] | None = None, *, runs_user_code: bool = False
    ) -> None:
        """Each process first calls `start_up`. It prints to `log`, or else to stderr."""
        self._start_up, self._log, self._runs_user_code = start_up, log, runs_user_code
        self._owner, self._lock, self.is_closed = os.getpid(), threading.RLock(), False
        self._all: list[Any] = []
        self._idle: list[Any] = []

    def warm_up(self) -> None:
        """Starts the first process ahead of its use."""
        with self._lock:
            if not self._all:
                self._idle.append(self._start())

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Raises the function's ShardwrightError or OSError. Any other is a bug, and ends the process."""
        with self._lock:
            process = self._idle.pop() if self._idle and not self.is_closed else self._start()
        try:
            _send((function, arguments), process.stdin)
            result, error = pickle.load(process.stdout)
        except (OSError, ValueError, EOFError, pickle.UnpicklingError):
            status = process.wait()
            self._stop(process)
            raise StoppedError if self.is_closed else ProcessEndedError(status) from None
        except BaseException:
            self._stop(process)  # its reply would be taken for the next call's
            raise
        self._idle.append(process)
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        """Calls in flight, and later ones, raise StoppedError. A fork leaves its parent's processes alone."""
        if self._owner == os.getpid():
            with self._lock:
                self.is_closed = True
                for process in list(self._all):
                    self._stop(process)

    def _start(self) -> Any:
        if self.is_closed:
            raise StoppedError
        paths = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({self._runs_user_code})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, **paths, **({} if self._runs_user_code else _OUR_ENVIRONMENT)},
            process_group=0,  # so that Ctrl-C does not reach it, and what it starts ends with it
        )
        self._all.append(process)
        with contextlib.suppress(OSError, AttributeError):  # an end shows at the first call; only Linux sizes pipes
            _send(self._start_up, process.stdin)
            for pipe in (process.stdin, process.stdout):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        return process

    def _stop(self, process: Any) -> None:
        with self._lock, contextlib.suppress(OSError):
            if process in self._all:
                self._all.remove(process)
                with process:  # leaving the block closes the pipes and reaps the process
                    os.killpg(process.pid, signal.SIGKILL)


def serve(runs_user_code: bool) -> None:
    """The main loop of a pool's process."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # nothing that is printed may end up among the replies
    os.register_at_fork(after_in_child=replies.close)  # or a fork of the user's would hide a crash
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # a terminal may stop a background group that prints
    threading.Thread(target=_end_with_parent, args=(requests,), daemon=True).start()
    if not runs_user_code:
        tune_process()
    with importing():
        pickle.load(requests)()
    while requests.peek(1):
        function, arguments = pickle.load(requests)
        reply: tuple[Any, Exception | None]
        try:
            reply = function(*arguments), None
        except (ShardwrightError, OSError) as error:
            reply = None, error
        sys.stdout.flush()
        with contextlib.suppress(BrokenPipeError):
            _send(reply, replies)
    _end_with_parent(requests)


def _end_with_parent(requests: IO[bytes]) -> None:
    """However the parent ends, its side of the pipe is closed."""
    watch = select.poll()
    watch.register(requests, select.POLLHUP)
    watch.poll()
    os.killpg(0, signal.SIGKILL)


def _send(message: Any, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
