"""Cuts what the local runner spends on itself, which is most of a small build. Results are the same without it."""

import contextlib
import importlib
import inspect
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

_lock, _undo = threading.Lock(), contextlib.ExitStack()
_builds = 0
_CONNECTORS = (
    "apache_beam.io.aws.s3filesystem",
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
    "apitools",
    "google.cloud.dataflow",
    "pymongo",
)


def import_beam_without_connectors() -> None:
    """For a process that runs only this graph, and locally. Beam takes these modules for optional, and goes on."""
    unwanted = [name for name in _CONNECTORS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(unwanted))  # type: ignore[arg-type]
    logging.disable(logging.WARNING)
    try:
        importlib.import_module("apache_beam")
    finally:
        logging.disable(logging.NOTSET)
        for name in unwanted:
            del sys.modules[name]


def remember_views(options: Any) -> None:
    """Beam builds an argument parser for each view, 500 times for this graph. Views share their values."""
    views: dict[type, Any] = {}
    make_view = options.view_as
    object.__setattr__(options, "view_as", lambda kind: views.get(kind) or views.setdefault(kind, make_view(kind)))


@contextlib.contextmanager
def less_overhead() -> Iterator[None]:
    """Builds may overlap in threads. The first makes the changes, and the last undoes them."""
    global _builds
    with _lock:
        _builds += 1
        if _builds == 1:
            _make_changes()
    try:
        yield
    finally:
        with _lock:
            _builds -= 1
            if not _builds:
                _undo.close()


def _make_changes() -> None:
    from apache_beam.runners.worker import statecache, statesampler
    from apache_beam.transforms import core, userstate

    def wrap(module: Any, name: str, wrapper: Callable[[Any], Any]) -> None:
        if original := getattr(module, name, None):  # another version of Beam may not have it
            setattr(module, name, wrapper(original))
            _undo.callback(setattr, module, name, original)

    wrap(core, "get_function_args_defaults", _remembering)
    # These search each step's methods for state and timers, and its source text for a slip, 400 times a graph.
    wrap(userstate, "get_dofn_specs", lambda search: lambda step: (set(), set()) if _is_ours(step) else search(step))
    wrap(core, "_check_fn_use_yield_and_return", lambda search: lambda method: not _is_ours(method) and search(method))
    # Each stage ends by waiting for a timer thread, which by then sleeps for 200 ms at a time.
    wrap(statesampler, "StateSampler", _sampling_often)
    # Each side input is weighed for a cache, object by object. This runner holds them all in memory anyway.
    wrap(statecache, "get_deep_size", lambda _: lambda *_: 8)
    # Each NumPy call gives up the interpreter lock, and by default waits 5 ms to get it back from a busy thread.
    _undo.callback(sys.setswitchinterval, sys.getswitchinterval())
    sys.setswitchinterval(0.0002)


def _is_ours(step: Any) -> bool:
    return str(getattr(step, "__module__", "")).startswith("shardwright.")


def _sampling_often(sampler: Any) -> Any:
    class Often(sampler):
        def __init__(self, prefix: str, counter_factory: Any, sampling_period_ms: int = 10) -> None:
            super().__init__(prefix, counter_factory, sampling_period_ms)

    return Often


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
