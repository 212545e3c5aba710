"""Runs the TensorFlow check in a helper process.

In a process of its own, loading TensorFlow overlaps with the build, and its log lines and its claim on GPUs stay out
of the caller's process.
"""

import atexit
import logging
import sys
import tempfile
import threading
from typing import IO, TYPE_CHECKING

from shardwright.records.errors import TransientError
from shardwright.records.helper import Helper, HelperEndedError
from shardwright.records.reading.problems import Finding

if TYPE_CHECKING:
    from shardwright.records.schema import Schema

_lock = threading.RLock()
_running: tuple[Helper, IO[bytes]] | None = None


def warm_up() -> None:
    """Starts the helper ahead of its first use. Where TensorFlow is loaded already, none is needed."""
    global _running
    with _lock:
        if _running and not _running[0].is_ours:
            _running = None
        if _running is None and "tensorflow" not in sys.modules:
            log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by shut_down)
            is_verbose = logging.getLogger("shardwright").isEnabledFor(logging.DEBUG)
            _running = Helper("shardwright.inspection.validation.sample", None if is_verbose else log), log


@atexit.register
def shut_down() -> None:
    global _running
    running, _running = _running, None
    if running:
        running[0].stop()
        running[1].close()


def check_with_tensorflow(
    schema: "Schema", messages: list[bytes], digests: list[dict[str, int]], has_images: bool
) -> list[list[Finding]]:
    with _lock:
        warm_up()
        if _running:
            helper, log = _running
            try:
                return helper.call("check_sample", schema, messages, digests, has_images)
            except HelperEndedError as ended:
                log.seek(0)
                last_words = log.read().decode(errors="replace").splitlines()[-5:]
                shut_down()
                raise TransientError(
                    f"TensorFlow, which checks a sample of every shard, ended with status {ended}. "
                    f"See whether `{sys.executable} -c 'import tensorflow'` works.",
                    *last_words,
                ) from None
            except BaseException:
                shut_down()  # its reply would be taken for the next one
                raise
    from shardwright.inspection.validation.sample import check_sample

    return check_sample(schema, messages, digests, has_images)
