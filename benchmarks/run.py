"""Times whole builds, start-up and validation included, against the other ways to write TFRecords."""

import argparse
import compileall
import itertools
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from environments import python_of
from measure import level_the_ground, measure
from rounds import HERE, ROUNDS, Entrant, Rounds
from targets import Results, ratios


def run_round(entrants: list[Entrant], runs: int, outputs: Path) -> dict[str, dict[str, Any]]:
    results: dict[str, dict[str, Any]] = {one.name: {"seconds": [], "peak_bytes": []} for one in entrants}
    folders = {one.name: outputs / re.sub(r"\W+", "-", one.name) for one in entrants}
    compared, sums = {one.same_as for one in entrants}, {}

    def clear(entrant: Entrant) -> None:
        shutil.rmtree(folders[entrant.name])
        time.sleep(entrant.pause_a_gb * results[entrant.name]["written_bytes"] / 1e9)

    for run, entrant in itertools.product(range(runs), entrants):
        folder, own = folders[entrant.name], results[entrant.name]
        if folder.exists():  # it was kept for the comparisons
            clear(entrant)
        folder.mkdir(parents=True)
        command = list(map(str, entrant.command(folder)))
        level_the_ground(entrant.source.parent, Path(command[0]))
        taken = measure(command)
        printed = taken.printed.split() if entrant.times_itself else [str(taken.seconds)]
        seconds, sums[entrant.name] = printed[0], printed[1:]
        own["seconds"].append(float(seconds))
        own["peak_bytes"].append(taken.peak_bytes)
        own["written_bytes"] = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        print(f"  {entrant.name}: {float(seconds):.1f} s", file=sys.stderr, flush=True)
        if entrant.same_as and entrant.times_itself and sums[entrant.name] != sums[entrant.same_as]:
            sys.exit(f"{entrant.name} and {entrant.same_as} read different values.")
        if entrant.same_as and not entrant.times_itself and run == 0:
            _require_same_values(entrant, folder, folders[entrant.same_as])
        if run or entrant.name not in compared:
            clear(entrant)
    return results


def _require_same_values(entrant: Entrant, theirs: Path, ours: Path) -> None:
    from compare import find_difference

    if difference := find_difference(ours, theirs, in_order=entrant.keeps_order):
        sys.exit(f"{entrant.name} and {entrant.same_as} wrote different records: {difference}.")


def print_results(results: Results) -> None:
    for name, entrants in results.items():
        print(f"\n{name:44}{'median':>9}{'range':>18}{'peak memory':>14}{'written':>12}")
        for entrant, own in entrants.items():
            seconds, spread = (
                statistics.median(own["seconds"]),
                f"{min(own['seconds']):.1f} to {max(own['seconds']):.1f}",
            )
            sizes = f"{max(own['peak_bytes']) / 1e9:11.2f} GB{own['written_bytes'] / 1e9:9.2f} GB"
            print(f"  {entrant:42}{seconds:7.1f} s{spread:>16} s{sizes}")
    print("", *ratios(results), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", nargs="*", metavar="ROUND", help=f"of {', '.join(ROUNDS)}; by default, all")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="of the inputs; the targets hold at 1")
    parser.add_argument("--folder", type=Path, default=HERE.parent / "build" / "bench", help="needs 30 GB")
    arguments = parser.parse_args()
    if unknown := set(arguments.rounds) - set(ROUNDS):
        parser.error(f"there is no round {min(unknown)}")
    os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "2", "CUDA_VISIBLE_DEVICES": "-1", "NO_GCE_CHECK": "true"}
    # As pip does for the peers, and not for an editable install.
    for part in ("pipeline", "transforms", "builder", "sources", "columns", "settings", "inspection", "records"):
        compileall.compile_dir(HERE.parent / part, quiet=1)
    root = arguments.folder.resolve()
    shutil.rmtree(root / "outputs", ignore_errors=True)
    results: Results = {}
    for name in arguments.rounds or ROUNDS:
        print(name, file=sys.stderr, flush=True)
        entrants = getattr(Rounds(root, arguments.scale), name)()
        results[name] = run_round(entrants, 1 if name == "memory" else arguments.runs, root / "outputs")
        shutil.rmtree(root / "outputs")
        (root / "results.json").write_text(json.dumps(results, indent=1))
    print_results(results)
    if results.keys() >= set(ROUNDS[:3]):
        files = root / "results.json", root / "performance.svg"
        subprocess.run([python_of("peers", root), HERE / "chart.py", *files], check=True)
        print(f"\nThe chart: {files[1]}")


if __name__ == "__main__":
    main()
