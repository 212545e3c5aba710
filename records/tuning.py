"""Settings for the processes that run only Shardwright's code. Those that run the user's are left alone."""

import contextlib
import ctypes
import gc
import os
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_process() -> None:
    """Call this before NumPy and Arrow are imported."""
    gc.set_threshold(100_000)  # batches make many objects and few cycles
    # By default, each of a batch's large temporary arrays is mapped, zeroed by the kernel, and unmapped again.
    with contextlib.suppress(OSError, AttributeError):  # only glibc has this
        set_option = ctypes.CDLL(None).mallopt
        set_option(_M_MMAP_THRESHOLD, 32 << 20)
        set_option(_M_TRIM_THRESHOLD, 128 << 20)
        set_option(_M_ARENA_MAX, 1)
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """The collector finds nothing among modules, classes and functions, and would slow their import by a fifth."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
