"""Shows the meter on stderr: as one live line on a terminal, and as a plain line now and then in a log."""

import contextlib
import datetime
import os
import sys
import threading
import time
from collections.abc import Iterator

from shardwright.inspection import meter
from shardwright.records.errors import counted, format_size

LOG_SECONDS = 30.0
_QUIET_SECONDS, _REFRESH_SECONDS = 1.0, 0.25


@contextlib.contextmanager
def showing_progress() -> Iterator[None]:
    meter.reset()
    has_ended, is_terminal = threading.Event(), sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    thread = threading.Thread(target=_draw if is_terminal else _log, args=(has_ended,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


def describe(stage: meter.Stage | None, now: float) -> str:
    if stage is None:
        return "Starting"
    seconds = max(now - stage.started, 1e-3)
    facts = [f"{min(stage.done / stage.total, 1):.0%}"] if stage.total else []
    if stage.records:
        facts += [counted(stage.records, "record"), f"{stage.records / seconds:,.0f}/s"]
    elif stage.done:
        facts.append(f"{format_size(int(stage.done / seconds))}/s")
    if 0 < stage.done < stage.total:
        facts.append(f"{_clock(seconds * (stage.total - stage.done) / stage.done)} left")
    else:
        facts.append(f"{_clock(seconds)} so far")
    return f"{stage.name}: {', '.join(facts)}"


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds))).removeprefix("0:")


def _log(has_ended: threading.Event) -> None:
    while not has_ended.wait(LOG_SECONDS):
        with contextlib.suppress(OSError):  # a closed log is no reason to stop the work
            print(describe(meter.current(), time.monotonic()), file=sys.stderr, flush=True)


def _draw(has_ended: threading.Event) -> None:
    if has_ended.wait(_QUIET_SECONDS):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

    columns = SpinnerColumn(), BarColumn(bar_width=16), TextColumn("{task.description}", markup=False)
    line = Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
    with contextlib.suppress(OSError), line:
        line.console.show_cursor()  # a process that is killed could not give it back
        task = line.add_task("Starting")
        while not has_ended.is_set():
            stage = meter.current()
            done = min(stage.done / stage.total, 0.999) if stage and stage.total else 0
            line.update(task, description=describe(stage, time.monotonic()), completed=100 * done, refresh=True)
            has_ended.wait(_REFRESH_SECONDS)
