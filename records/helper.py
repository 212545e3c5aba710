"""Calls functions in a helper process.

It is a fresh interpreter that never imports the caller's main module, so it works from a notebook, and from a script
with no `__main__` guard, where multiprocessing does not.
"""

import contextlib
import importlib
import os
import pickle
import subprocess
import sys
from collections.abc import Mapping
from typing import IO, Any, cast

from shardwright.records.errors import ShardwrightError
from shardwright.records.tuning import tune_process

_PIPE_BYTES = 1 << 20
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}  # for a helper that does no linear algebra: idle threads spin at first


class HelperEndedError(Exception):
    """Its argument is the helper's exit status."""


class Helper:
    def __init__(self, module: str, log: IO[bytes] | None = None, environment: Mapping[str, str] | None = None) -> None:
        """The helper imports `module` at once and calls any `start_up` in it. It prints to `log`, or else to stderr."""
        self._owner = os.getpid()
        paths = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as helper; helper.serve({module!r})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            pipesize=_PIPE_BYTES,
            env={**os.environ, **paths, **(environment or {})},
        )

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


def serve(module_name: str) -> None:
    """The helper's main loop. It ends when its parent closes the pipe or dies."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # nothing that is printed may end up among the replies
    tune_process()
    module = importlib.import_module(module_name)
    getattr(module, "start_up", lambda: None)()
    with contextlib.suppress(EOFError, KeyboardInterrupt):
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
