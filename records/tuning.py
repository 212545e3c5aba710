"""Settings for the processes that Shardwright owns: the command and its helpers. A caller's process is left alone."""

import contextlib
import ctypes
import gc

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_process() -> None:
    """Call this before NumPy and Arrow are imported."""
    gc.set_threshold(200_000)  # imports and batches make many objects and few cycles
    # By default, each of a batch's large temporary arrays is mapped, zeroed by the kernel, and unmapped again.
    with contextlib.suppress(OSError, AttributeError):  # only glibc has this
        set_option = ctypes.CDLL(None).mallopt
        set_option(_M_MMAP_THRESHOLD, 32 << 20)
        set_option(_M_TRIM_THRESHOLD, 128 << 20)
        set_option(_M_ARENA_MAX, 1)
