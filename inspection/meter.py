"""How far this process's work has come. The work adds to it, and the command's display looks at it."""

import threading
import time
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Stage:
    name: str
    started: float  # by time.monotonic
    total: int = 0  # bytes, or 0 if they are not known
    done: int = 0
    records: int = 0


_lock = threading.Lock()
_totals: dict[str, int] = {}
_current: Stage | None = None


def expect(name: str, size: int) -> None:
    """Adds to the work of a stage that is yet to begin."""
    with _lock:
        _totals[name] = _totals.get(name, 0) + size


def advance(name: str, size: int = 0, records: int = 0) -> None:
    """Begins the stage, unless it is the current one, and adds to what it has done."""
    global _current
    with _lock:
        if _current is None or _current.name != name or name in _totals:
            _current = Stage(name, time.monotonic(), _totals.pop(name, 0))
        _current = replace(_current, done=_current.done + size, records=_current.records + records)


def current() -> Stage | None:
    return _current


def reset() -> None:
    global _current
    with _lock:
        _current = None
        _totals.clear()
