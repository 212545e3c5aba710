"""Who is timed on what. The entrants of one round take turns, and only their figures are compared."""

import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import cliffs
from environments import python_of
from workloads import ARRAYS, DETECTION, SEQUENCE_FEATURES, SEQUENCES, SMALL_IMAGES, Workload

HERE = Path(__file__).parent
US = "Shardwright"
ROUNDS = (
    "sequences",
    "arrays",
    "detection",
    "load",
    "records",
    "write",
    "beam",
    "rebuild",
    "cliffs",
    "refusals",
    "scaling",
)
# What is also run at ten times its size, and that size as a share of the workload.
SCALED = {
    "sequences": (SEQUENCES, 1),
    "arrays": (ARRAYS, 1),
    "detection": (DETECTION, 1),
    "load": (SEQUENCES, 1),
    "Records": (SEQUENCES, 0.2),
    "write": (SEQUENCES, 0.5),
    "WriteDataset": (SEQUENCES, 0.5),
    "small images": (SMALL_IMAGES, 1),
}


@dataclass(frozen=True)
class Entrant:
    name: str
    inputs: Path  # the folder that it reads
    command: Callable[[Path], list[Any]]  # given an empty folder for its output
    same_as: str | None = None  # the entrant whose values it must have written, or read
    keeps_order: bool = True
    needs: str | None = None  # the entrant whose output it uses
    prints: Literal["seconds and sums", "counts"] | None = None
    refusal: str | None = None  # what the message that it must end with says
    runs_once: bool = False


@dataclass(frozen=True)
class Rounds:
    root: Path
    scale: float

    def sequences(self) -> list[Entrant]:
        return [
            self._build(US, SEQUENCES),
            self._peer("tfx-bsl", "with_tfx_bsl", "sequences", SEQUENCES),
            replace(self._peer("loop", "with_loop", "sequences", SEQUENCES), runs_once=True),
        ]

    def arrays(self) -> list[Entrant]:
        return [self._build(US, ARRAYS), self._peer("loop", "with_loop", "arrays", ARRAYS), *self._copies(ARRAYS)]

    def detection(self) -> list[Entrant]:
        return [
            self._build(US, DETECTION, image_check="header"),
            self._peer("loop", "with_loop", "detection", DETECTION),
            *self._copies(DETECTION),
            self._build(f"{US}, decoding", DETECTION, image_check="decode"),
            replace(self._peer("loop that decodes", "with_loop", "decoded", DETECTION), same_as=f"{US}, decoding"),
        ]

    def load(self) -> list[Entrant]:
        return self._readers(1, "read_with_load", "batch and parse_example", "read_with_tf_data")

    def records(self) -> list[Entrant]:
        return self._readers(0.2, "read_with_records", "tfrecord", "read_with_tfrecord")

    def write(self) -> list[Entrant]:
        return [self._write(US, "list", 0.5), self._peer("loop", "with_loop", "dicts", SEQUENCES, 0.5)]

    def beam(self) -> list[Entrant]:
        peer = self._peer("Map and WriteToTFRecord", "with_beam", "dicts", SEQUENCES, 0.5)
        return [self._write(US, "beam", 0.5), replace(peer, keeps_order=False)]

    def rebuild(self) -> list[Entrant]:
        full = self._build("full", SMALL_IMAGES, shuffle=True)
        again = replace(full, name="no change", needs="full", command=lambda _: full.command(self.folder_of("full")))
        return [full, again, self._build("one image", SMALL_IMAGES, 0, shuffle=True)]

    def cliffs(self) -> list[Entrant]:
        source = self._input(cliffs.HDF5)
        entrants = [
            self._build("2,000 columns", cliffs.WIDE_TABLE),
            self._build("20 columns", cliffs.NARROW_TABLE),
            self._build("large record", cliffs.LARGE_RECORD),
            self._build("small record", cliffs.LARGE_RECORD, 0),
            self._build("many files", cliffs.MANY_FILES),
            self._build("one file", cliffs.ONE_FILE),
            *(
                self._build(f"{count:,} shards", SEQUENCES, 0.2, shuffle=True, num_shards=count)
                for count in (1000, 100)
            ),
        ]
        counted = [
            Entrant("h5py", source.parent, lambda _: [sys.executable, HERE / "peers" / "read_with_h5py.py", source]),
            self._counted("HDF5", "hdf5", cliffs.HDF5),
            self._counted("Fortran order", "s3", cliffs.FORTRAN),
        ]
        return entrants + [replace(one, runs_once=True) for one in counted]  # counts do not vary

    def refusals(self) -> list[Entrant]:
        refused = cliffs.REFUSED.items()
        return [replace(self._build(name, own), refusal=words) for name, (own, words) in refused]

    def scaling(self) -> list[Entrant]:
        splits = {"train": 0.9, "validation": 0.1}
        entrants = []
        for size, factor in (("small", 1), ("large", 10)):
            name, times = f"{{}}, {size}".format, {key: factor * share for key, (_, share) in SCALED.items()}
            entrants += [
                self._build(name("sequences"), SEQUENCES, times["sequences"], shuffle=True, splits=splits),
                self._reader(name("load"), name("sequences"), sys.executable, HERE / "read_with_load.py"),
                self._build(name("to read"), SEQUENCES, times["Records"]),
                self._reader(name("Records"), name("to read"), sys.executable, HERE / "read_with_records.py"),
                self._write(name("write"), "generator", times["write"]),
                self._write(name("WriteDataset"), "beam", times["WriteDataset"]),
                self._build(name("arrays"), ARRAYS, times["arrays"], shuffle=True),
                self._build(name("detection"), DETECTION, times["detection"], shuffle=True),
                self._build(name("small images"), SMALL_IMAGES, times["small images"], shuffle=True),
            ]
        # A large build takes minutes, over which the machine's changes of speed even out.
        return [replace(one, runs_once=one.name.endswith("large") and not one.needs) for one in entrants]

    def folder_of(self, entrant: str) -> Path:
        return self.root / "outputs" / re.sub(r"\W+", "-", entrant)

    def _build(self, name: str, workload: Workload, times: float = 1, **settings: Any) -> Entrant:
        source = self._input(workload, times)

        def command(output: Path) -> list[Any]:
            config = output.with_name(f"{output.name}.json")
            config.write_text(
                json.dumps(workload.config(source) | {"shuffle": False, "output": str(output)} | settings)
            )
            return [Path(sys.executable).with_name("shardwright"), "build", config]

        return Entrant(name, source.parent, command)

    def _counted(self, name: str, kind: str, workload: Workload) -> Entrant:
        plain, words = self._build(name, workload), [sys.executable, HERE / "count_reads.py", kind]
        return replace(plain, command=lambda output: [*words, plain.command(output)[-1]], prints="counts")

    def _write(self, name: str, way: str, times: float) -> Entrant:
        source = self._input(SEQUENCES, times)
        words = [sys.executable, HERE / "write_dicts.py", way, json.dumps(SEQUENCE_FEATURES), source]
        return Entrant(name, source.parent, lambda output: [*words, output])

    def _readers(self, times: float, ours: str, peer: str, theirs: str) -> list[Entrant]:
        python = python_of("peers", self.root)
        return [
            replace(self._build("build", SEQUENCES, times, shuffle=True), runs_once=True),
            self._reader(US, "build", sys.executable, HERE / f"{ours}.py"),
            replace(self._reader(peer, "build", python, HERE / "peers" / f"{theirs}.py"), same_as=US),
        ]

    def _reader(self, name: str, build: str, python: str | Path, script: Path) -> Entrant:
        dataset = self.folder_of(build)

        def command(_: Path) -> list[Any]:
            return [python, script, dataset / (dataset / "LATEST").read_text().strip()]

        return Entrant(name, dataset, command, needs=build, prints="seconds and sums")

    def _peer(self, name: str, script: str, kind: str, workload: Workload, times: float = 1) -> Entrant:
        source, python = self._input(workload, times), python_of("tfx" if "tfx" in script else "peers", self.root)
        words = [python, HERE / "peers" / f"{script}.py", kind, source]
        return Entrant(name, source.parent, lambda output: [*words, output], US)

    def _copies(self, workload: Workload) -> list[Entrant]:
        """A build waits for the disk before it publishes, so the second is its floor."""
        folder, copy = self._input(workload).parent, 'cp -r --reflink=never "$0" "$1"'
        return [
            Entrant("cp", folder, lambda output: ["sh", "-c", copy, folder, output]),
            Entrant("cp and sync", folder, lambda output: ["sh", "-c", f'{copy} && sync -f "$1"', folder, output]),
        ]

    def _input(self, workload: Workload, times: float = 1) -> Path:
        return workload.prepare(self.root / "inputs", self.scale * times)
