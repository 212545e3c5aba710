"""Cuts what the local runner spends on itself, which is most of a small build. Results are the same without it."""

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any


def remember_views(options: Any) -> None:
    """Beam builds an argument parser for each view, 500 times for this graph. Views share their values."""
    views: dict[type, Any] = {}
    make_view = options.view_as
    object.__setattr__(options, "view_as", lambda kind: views.get(kind) or views.setdefault(kind, make_view(kind)))


@contextlib.contextmanager
def less_overhead() -> Iterator[None]:
    from apache_beam.transforms import core

    interval = sys.getswitchinterval()
    # Each NumPy call gives up the interpreter lock, and by default waits 5 ms to get it back from a busy thread.
    sys.setswitchinterval(0.0002)
    read_signature = getattr(core, "get_function_args_defaults", None)
    if read_signature:
        core.get_function_args_defaults = _remembering(read_signature)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        if read_signature:
            core.get_function_args_defaults = read_signature


def _remembering(read_signature: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Beam reads the signatures of the same few methods 9,000 times a graph."""
    known: dict[Any, Any] = {}

    def remembered(function: Any) -> Any:
        if not inspect.ismethod(function):
            return read_signature(function)
        if function.__func__ not in known:
            known[function.__func__] = read_signature(function)
        return tuple(map(list, known[function.__func__]))

    return remembered
