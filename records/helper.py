"""Calls functions in a helper process.

It is a fresh interpreter that never imports the caller's main module, so it works from a notebook, and from a script
with no `__main__` guard, where multiprocessing does not.
"""

import contextlib
import fcntl
import importlib
import os
import pickle
import subprocess
import sys
from typing import IO, Any, cast

from shardwright.records.errors import ShardwrightError
from shardwright.records.tuning import importing, tune_process

_PIPE_BYTES = 1 << 20
_OUR_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "-1"}  # OpenBLAS's idle threads spin at first


class HelperEndedError(Exception):
    """Its argument is the helper's exit status."""


class Helper:
    def __init__(self, module: str, log: IO[bytes] | None = None, *, runs_user_code: bool = False) -> None:
        """The helper imports `module` at once and calls any `start_up` in it. It prints to `log`, or else to stderr."""
        self._owner = os.getpid()
        paths = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as helper; helper.serve({module!r}, {runs_user_code})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env={**os.environ, **paths, **({} if runs_user_code else _OUR_ENVIRONMENT)},
        )
        for pipe in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(OSError, AttributeError):  # Linux only, and within a quota for each user
                fcntl.fcntl(cast(IO[bytes], pipe), fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    @property
    def is_ours(self) -> bool:
        """False in a process that was forked from the one that started it."""
        return self._owner == os.getpid()

    def call(self, function: str, *arguments: Any) -> Any:
        requests, replies = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        try:
            pickle.dump((function, arguments), requests, pickle.HIGHEST_PROTOCOL)
            requests.flush()
            result, error = pickle.load(replies)
        except (OSError, ValueError, EOFError, pickle.UnpicklingError):
            raise HelperEndedError(self._process.wait()) from None
        if error is not None:
            raise error
        return result

    def stop(self) -> None:
        if self.is_ours:
            self._process.kill()
            with contextlib.suppress(OSError), self._process:
                pass  # leaving the block closes the pipes and reaps the process


def serve(module_name: str, runs_user_code: bool) -> None:
    """The helper's main loop. It ends when its parent closes the pipe or dies."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # nothing that is printed may end up among the replies
    if not runs_user_code:
        tune_process()
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        with importing():
            module = importlib.import_module(module_name)
            getattr(module, "start_up", lambda: None)()
        while True:
            function, arguments = pickle.load(requests)
            reply: tuple[Any, Exception | None]
            try:
                reply = getattr(module, function)(*arguments), None
            except (ShardwrightError, OSError) as error:
                reply = None, error
            sys.stdout.flush()
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
    os._exit(0)
