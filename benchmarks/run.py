"""Measures whole processes, start-up and validation included, against their peers and targets."""

import argparse
import compileall
import json
import os
import platform
import shutil
import subprocess
import sys
import time
import traceback
from importlib.metadata import version
from pathlib import Path

from environments import python_of
from rounds import HERE, ROUNDS, Rounds
from targets import Figures, Results
from turns import run_round


def describe_machine() -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB, Python {platform.python_version()}, "
        f"Beam {version('apache-beam')} and TensorFlow {version('tensorflow')}."
    )


def save(figures: Figures, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "results.json").write_text(json.dumps(figures.results, indent=1))
    (folder / "performance.md").write_text("\n".join([f"{describe_machine()}\n", *figures.tables()]))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", nargs="*", metavar="ROUND", help=f"of {', '.join(ROUNDS)}; by default, all")
    parser.add_argument("--update", action="store_true", help="put these rounds into the saved results of a whole run")
    parser.add_argument("--runs", type=int, default=3, help="of each entrant, but for counts and large builds")
    parser.add_argument("--scale", type=float, default=1, help="of the inputs; the targets hold at 1")
    parser.add_argument("--folder", type=Path, default=HERE.parent / "build" / "bench", help="needs 65 GB")
    arguments = parser.parse_args()
    if unknown := set(arguments.rounds) - set(ROUNDS):
        parser.error(f"there is no round {min(unknown)}")
    return arguments


def main() -> None:
    arguments, started = parse_arguments(), time.monotonic()
    os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "2", "CUDA_VISIBLE_DEVICES": "-1", "NO_GCE_CHECK": "true"}
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    # As pip does for the peers, and not for an editable install.
    for part in ("pipeline", "transforms", "builder", "sources", "columns", "settings", "inspection", "records"):
        compileall.compile_dir(HERE.parent / part, quiet=1)
    rounds, results = Rounds(root := arguments.folder.resolve(), arguments.scale), Results()
    folder = root / ("results" if arguments.scale == 1 else f"results-at-{arguments.scale:g}")
    is_saved, file = arguments.update or not arguments.rounds, folder / "results.json"
    earlier = json.loads(file.read_text()) if arguments.update and file.exists() else {}
    for name in arguments.rounds or ROUNDS:
        print(f"{name}, after {(time.monotonic() - started) / 60:.1f} minutes", file=sys.stderr, flush=True)
        shutil.rmtree(root / "outputs", ignore_errors=True)
        try:
            results[name] = run_round(getattr(rounds, name)(), arguments.runs, rounds.folder_of)
        except Exception as error:  # an input or an environment could not be made
            traceback.print_exc()
            results[name] = {"setting up": {"error": repr(error)}}
        if is_saved:
            save(Figures(earlier | results, arguments.scale), folder)
    print("", *Figures(results, arguments.scale).tables(), sep="\n")
    if is_saved:
        subprocess.run([python_of("peers", root), HERE / "chart.py", file, folder / "performance.svg"], check=True)
        print(f"The results, the tables and the chart are in {folder}.")
    print(f"It took {(time.monotonic() - started) / 60:.1f} minutes.")
    failed = [f"{name}: {one}" for name, own in results.items() for one in own if "error" in own[one]]
    sys.exit(f"These failed: {'; '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
