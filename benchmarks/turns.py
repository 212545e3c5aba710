"""Runs one round: its entrants take turns, and what the peers write or read is held to ours."""

import itertools
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import level_the_ground, measure
from rounds import Entrant

# A virtual machine hands freed memory back to its host slowly. Until then, writing is up to three times faster.
_PAUSE_A_GB = 3  # seconds, after an output is deleted


class EntrantError(Exception):
    pass


def run_round(entrants: list[Entrant], runs: int, folder_of: Callable[[str], Path]) -> dict[str, dict[str, Any]]:
    """By entrant: the figures of a `Measurement` for each run, and any `counts`. Or its `error` alone."""
    results: dict[str, dict[str, Any]] = {one.name: {} for one in entrants}
    sums: dict[str, list[str]] = {}
    turns = [(run, one) for run, one in itertools.product(range(runs), entrants) if not (run and one.runs_once)]
    for turn, (run, entrant) in enumerate(turns):
        own, folder = results[entrant.name], folder_of(entrant.name)
        try:
            if "error" not in own:
                _clear(folder)
                sums[entrant.name] = _take_turn(entrant, folder, own)
            if "error" not in own and entrant.same_as and "error" not in results[entrant.same_as]:
                if sums[entrant.name] != sums[entrant.same_as]:
                    raise EntrantError(f"it and {entrant.same_as} read different values")
                if not (run or entrant.prints):
                    _require_same_records(entrant, folder, folder_of(entrant.same_as))
        except Exception as error:  # the others' results still count
            results[entrant.name] = {"error": f"{type(error).__name__}: {error}"}
            print(f"  {entrant.name} FAILED: {error}", file=sys.stderr, flush=True)
        later = turns[turn + 1 :]
        wanted = {one.needs for _, one in later} | {one.same_as for number, one in later if not number}
        for name in results.keys() - wanted:
            _clear(folder_of(name))
    return results


def _take_turn(entrant: Entrant, folder: Path, own: dict[str, Any]) -> list[str]:
    """Adds its figures to `own`, and returns the sums that it printed."""
    folder.mkdir(parents=True)
    command = list(map(str, entrant.command(folder)))
    level_the_ground(entrant.inputs, Path(command[0]))
    taken = measure(command)
    is_refused = taken.status in (1, 2) and "Traceback" not in taken.log and str(entrant.refusal) in taken.log
    if not is_refused if entrant.refusal else taken.status:
        raise EntrantError(f"{' '.join(command)} ended with {taken.status}:\n{taken.log[-3000:]}")
    seconds, *sums = taken.printed.split() if entrant.prints == "seconds and sums" else [str(taken.seconds)]
    figures = {field: getattr(taken, field) for field in ("cpu_seconds", "peak_bytes", "undropped_bytes")}
    for field, figure in (figures | {"seconds": float(seconds)}).items():
        own.setdefault(field, []).append(figure)
    if entrant.prints == "counts":
        own["counts"] = list(map(float, taken.printed.splitlines()[-1].split()))
    print(f"  {entrant.name}: {float(seconds):.1f} s, {taken.cpu_seconds:.1f} CPU s", file=sys.stderr, flush=True)
    return sums


def _require_same_records(entrant: Entrant, theirs: Path, ours: Path) -> None:
    from compare import find_difference

    if difference := find_difference(ours, theirs, in_order=entrant.keeps_order):
        raise EntrantError(f"it and {entrant.same_as} wrote different records: {difference}")


def _clear(folder: Path) -> None:
    if folder.exists():
        size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        shutil.rmtree(folder)
        time.sleep(_PAUSE_A_GB * size / 1e9)
