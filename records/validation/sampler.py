"""Runs the TensorFlow check in a helper process.

Importing TensorFlow holds the interpreter lock for seconds. In a process of its own, that overlaps with the build, and
TensorFlow's log lines and its claim on GPUs stay out of the caller's process.
"""

import atexit
import contextlib
import gc
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from typing import IO, cast

from shardwright.records.errors import ShardwrightError
from shardwright.records.schema import Schema
from shardwright.records.validation.record import Finding

_lock = threading.RLock()
_helper: "_Helper | None" = None


class _Helper:
    def __init__(self) -> None:
        self.owner = os.getpid()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the process)
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "CUDA_VISIBLE_DEVICES": "-1"}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as sampler; sampler.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
        )

    def ask(self, request: object) -> list[list[Finding]]:
        requests, replies = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        try:
            pickle.dump(request, requests, pickle.HIGHEST_PROTOCOL)
            requests.flush()
            return pickle.load(replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            self._log.seek(0)
            last_words = "\n".join(self._log.read().decode(errors="replace").splitlines()[-5:])
            raise ShardwrightError(
                f"TensorFlow, which checks a sample of every shard, ended with status {status}. "
                f"See whether `{sys.executable} -c 'import tensorflow'` works.\n{last_words}"
            ) from None

    def stop(self) -> None:
        self._process.kill()
        with contextlib.suppress(OSError), self._log, self._process:
            pass  # leaving the block closes the pipes and reaps the process


def warm_up() -> None:
    """Starts the helper ahead of its first use. Where TensorFlow is loaded already, none is needed."""
    global _helper
    with _lock:
        if _helper is not None and _helper.owner != os.getpid():
            _helper = None  # it belongs to the process that this one was forked from
        if _helper is None and "tensorflow" not in sys.modules:
            _helper = _Helper()


@atexit.register
def shut_down() -> None:
    global _helper
    helper, _helper = _helper, None
    if helper is not None and helper.owner == os.getpid():
        helper.stop()


def check_with_tensorflow(
    schema: Schema, messages: list[bytes], digests: list[dict[str, int]], has_images: bool
) -> list[list[Finding]]:
    with _lock:
        warm_up()
        if _helper is not None:
            try:
                return _helper.ask((schema, messages, digests, has_images))
            except BaseException:
                shut_down()
                raise
    from shardwright.records.validation.sample import check_sample

    return check_sample(schema, messages, digests, has_images)


def serve() -> None:
    """The helper's main loop. It ends when its parent closes the pipe or dies."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # nothing that TensorFlow prints may end up among the replies
    gc.disable()  # the collector finds nothing during the import, and slows it by a fifth
    from shardwright.records.validation.sample import check_sample

    gc.freeze()
    gc.enable()
    with contextlib.suppress(EOFError):
        while True:
            pickle.dump(check_sample(*pickle.load(sys.stdin.buffer)), replies)
            replies.flush()
    os._exit(0)
