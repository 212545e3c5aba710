"""Settings for the processes that run only Shardwright's code. Those that run the user's are left alone."""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator


def tune_process() -> None:
    """Call this before NumPy and Arrow are imported."""
    gc.set_threshold(100_000)  # batches make many objects and few cycles
    sys.setswitchinterval(0.0002)  # each NumPy call gives up the interpreter lock, and would wait 5 ms to get it back
    if sys.platform == "linux":
        # glibc maps each large array anew, for the kernel to zero, unless it has seen a larger block of under 32 MiB
        # freed: see M_MMAP_THRESHOLD in mallopt(3). This block's pages are never touched.
        bytes(31 << 20)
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
