"""Settings for the processes that Shardwright owns: the command and its helpers. A caller's process is left alone."""

import contextlib
import ctypes
import gc
import itertools
import os

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_SPARED_COLLECTIONS = 5
_collections = itertools.count()


def tune_process() -> None:
    """Call this before NumPy and Arrow are imported."""
    gc.set_threshold(100_000)  # batches make many objects and few cycles
    gc.callbacks.append(_spare_the_imports)
    # By default, each of a batch's large temporary arrays is mapped, zeroed by the kernel, and unmapped again.
    with contextlib.suppress(OSError, AttributeError):  # only glibc has this
        set_option = ctypes.CDLL(None).mallopt
        set_option(_M_MMAP_THRESHOLD, 32 << 20)
        set_option(_M_TRIM_THRESHOLD, 128 << 20)
        set_option(_M_ARENA_MAX, 1)
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def _spare_the_imports(phase: str, _: object) -> None:
    """The first objects are modules, classes and functions, among which a collection would find nothing."""
    if phase == "start" and next(_collections) < _SPARED_COLLECTIONS:
        gc.freeze()
