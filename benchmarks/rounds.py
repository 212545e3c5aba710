"""Who is timed on what. The entrants of one round take turns, and only their times are compared."""

import functools
import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import workloads
from environments import python_of
from workloads import Workload

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Entrant:
    name: str
    source: Path
    command: Callable[[Path], list[Any]]  # given an empty folder for its output
    same_as: str | None = None  # the entrant whose values it must have written, or read
    keeps_order: bool = True
    times_itself: bool = False  # it prints its seconds, and then sums of what it read
    # A virtual machine hands freed memory back to its host slowly. Until then, writing is up to three times faster.
    pause_a_gb: float = 3  # seconds, after its output is deleted


@dataclass(frozen=True)
class Rounds:
    root: Path
    scale: float

    def sequences(self) -> list[Entrant]:
        workload = workloads.SEQUENCES
        return [
            *self._builds(workload),
            self._peer("loop", "with_loop", "sequences", workload),
            self._peer("Beam", "with_beam", "sequences", workload, "multi_processing"),
            self._peer("TFDS", "with_tfds", "sequences", workload),
            self._peer("tfx-bsl", "with_tfx_bsl", "sequences", workload),
        ]

    def arrays(self) -> list[Entrant]:
        return [*self._builds(workloads.ARRAYS), *self._usual_peers("arrays", workloads.ARRAYS)]

    def detection(self) -> list[Entrant]:
        workload = workloads.DETECTION
        return [
            *self._builds(workload, image_check="header"),
            *self._usual_peers("detection", workload),
            self._build("Shardwright, decode", workload, image_check="decode"),
            self._peer("loop that decodes", "with_loop", "decoded", workload),
        ]

    def marginal(self) -> list[Entrant]:
        entrants = []
        for size, times in (("small", 0.1), ("large", 2)):
            builds = (
                self._build(f"Shardwright, {size}", workloads.ARRAYS, times),
                self._build(f"Shardwright, shuffled, {size}", workloads.ARRAYS, times, shuffle=True),
            )
            entrants += [  # a pause follows its entrant, so the second copy starts straight after the first
                *(replace(build, pause_a_gb=6) for build in builds),
                replace(self._copy(f"copy, {size}", workloads.ARRAYS, times), pause_a_gb=0),
                replace(self._copy(f"copy with no pause, {size}", workloads.ARRAYS, times), pause_a_gb=6),
            ]
        return entrants

    def scaling(self) -> list[Entrant]:
        splits = {"train": 0.9, "validation": 0.1}
        return [self._build(f"{n}x", workloads.SEQUENCES, n, shuffle=True, splits=splits) for n in (1, 10)]

    def load(self) -> list[Entrant]:
        from shardwright.pipeline import build

        source, dataset = self._input(workloads.SEQUENCES), self.root / "outputs" / "to-load"
        version = build(workloads.SEQUENCES.config(source) | {"output": str(dataset)}).path
        python, peer = python_of("peers", self.root), HERE / "peers" / "read_with_tf_data.py"
        source = Path(version, "manifest.json")
        return [
            Entrant("load", source, lambda _: [sys.executable, HERE / "read_with_load.py", version], times_itself=True),
            Entrant("one by one", source, lambda _: [python, peer, version, "one by one"], "load", times_itself=True),
            Entrant("batch first", source, lambda _: [python, peer, version, "batch first"], "load", times_itself=True),
        ]

    def records(self) -> list[Entrant]:
        from shardwright.pipeline import build

        entrants, ours = [], [sys.executable, HERE / "read_with_records.py"]
        theirs = [python_of("peers", self.root), HERE / "peers" / "read_with_tfrecord.py"]
        for kind, workload, times in (("sequences", workloads.SEQUENCES, 0.2), ("arrays", workloads.ARRAYS, 1)):
            config = workload.config(self._input(workload, times)) | {"output": str(self.root / "outputs" / kind)}
            version = build(config).path
            commands: dict[str, list[Any]] = {
                "Records": [*ours, version, "stored"],
                "Records, at random": [*ours, version, "random"],
                "tfrecord": [*theirs, version],
            }
            source, first = Path(version, "manifest.json"), f"{kind}, Records"
            entrants += [
                Entrant(f"{kind}, {name}", source, functools.partial(_given, words), first, times_itself=True)
                for name, words in commands.items()
            ]
        return entrants

    def rebuilds(self) -> list[Entrant]:
        parts = sorted(self._input(workloads.SEQUENCES_IN_PARTS).glob("*/*.parquet"))
        window = {"last": {"dt": 30}, "shard_by": "dt"}
        return [
            self._rebuild("full", [], parts[:100]),
            self._rebuild("no change", parts[:100], parts[:100]),
            self._rebuild("1% added", parts[:100], parts),
            self._rebuild("30 days, full", [], parts[:30], **window),
            self._rebuild("30 days, moved by one", parts[:30], parts[:31], **window),
            self._build("one record", workloads.SEQUENCES, 1e-9),
        ]

    def validate(self) -> list[Entrant]:
        python, peer = python_of("peers", self.root), HERE / "peers" / "iterate_with_tf_data.py"
        entrants = []
        for kind, workload, times, copies, batch_size in (
            ("sequences", workloads.SEQUENCES, 1, 2, 1024),
            ("arrays", workloads.ARRAYS, 2 / 3, 1, 32),
            ("detection", workloads.DETECTION, 1, 1, 32),
        ):
            file = self._written_by_loop(kind, self._input(workload, times), copies)
            commands: dict[str, list[Any]] = {
                "validate": [Path(sys.executable).with_name("shardwright"), "validate", file],
                "tf.data": [python, peer, file, batch_size],
                "tf.data, less its import": [python, peer, file, batch_size],
            }
            entrants += [
                Entrant(f"{kind}, {name}", file, functools.partial(_given, words), times_itself="import" in name)
                for name, words in commands.items()
            ]
        return entrants

    def cliffs(self) -> list[Entrant]:
        as_tensors = {name: spec | {"encoding": "tensor"} for name, spec in workloads.SEQUENCE_FEATURES.items()}
        return [
            self._build("Parquet", workloads.SEQUENCES),
            self._build("Parquet, tensor encoding", workloads.SEQUENCES, features=as_tensors),
            self._build("Parquet, gzip", workloads.SEQUENCES, compression="gzip"),
            self._build("JSON Lines", workloads.JSON_LINES),
            self._build("JSON Lines, inferred", workloads.JSON_LINES, features=None),
            self._build("CSV, inferred", workloads.TABLE),
            self._build("tiny files, inferred", workloads.TINY_FILES),
            self._peer("tiny files, loop", "with_loop", "files", workloads.TINY_FILES, same_as="tiny files, inferred"),
        ]

    def memory(self) -> list[Entrant]:
        script = HERE / "write_tensors.py"
        return [
            Entrant(
                "write, 5 GB of tensors", script, lambda output: [sys.executable, script, 5e9 * self.scale, output]
            ),
            self._build("COCO file of 1 GB", workloads.LARGE_COCO, shuffle=True),
            self._build("COCO, 2 million images", workloads.MANY_IMAGES, shuffle=True),
        ]

    def _builds(self, workload: Workload, **settings: Any) -> list[Entrant]:
        return [
            self._build("Shardwright", workload, **settings),
            self._build("Shardwright, shuffled", workload, shuffle=True, **settings),
        ]

    def _usual_peers(self, kind: str, workload: Workload) -> list[Entrant]:
        return [
            self._peer("loop", "with_loop", kind, workload),
            self._peer("Beam", "with_beam", kind, workload, "in_memory"),  # here faster than processes
            self._peer("TFDS", "with_tfds", kind, workload),
            self._copy("copy", workload),
        ]

    def _build(self, name: str, workload: Workload, times: float = 1, **settings: Any) -> Entrant:
        source = self._input(workload, times)

        def command(output: Path) -> list[Any]:
            config = output.with_name(f"{output.name}.json")
            config.write_text(
                json.dumps(workload.config(source) | {"shuffle": False, "output": str(output)} | settings)
            )
            return [Path(sys.executable).with_name("shardwright"), "build", config]

        if name == "Shardwright, shuffled":
            return Entrant(name, source, command, "Shardwright", keeps_order=False)
        return Entrant(name, source, command)

    def _rebuild(self, name: str, before: list[Path], after: list[Path], **settings: Any) -> Entrant:
        def command(output: Path) -> list[Any]:
            inputs, config = output / "inputs", output / "config.json"
            config.write_text(json.dumps(workloads.SEQUENCES.config(inputs) | {"output": "out"} | settings))
            words: list[Any] = [Path(sys.executable).with_name("shardwright"), "build", config]
            for files in (before, after):
                for file in files:
                    (link := inputs / file.parent.name / file.name).parent.mkdir(parents=True, exist_ok=True)
                    if not link.exists():
                        link.symlink_to(file)
                if files and files is before:  # which is not timed
                    subprocess.run(words, check=True, capture_output=True)
            return words

        return Entrant(name, after[0].parent, command)

    def _peer(
        self, name: str, script: str, kind: str, workload: Workload, *more: str, same_as: str = "Shardwright"
    ) -> Entrant:
        source, python = self._input(workload), python_of("tfx" if "tfx" in script else "peers", self.root)
        words = [python, HERE / "peers" / f"{script}.py", kind, source]
        return Entrant(name, source, lambda output: [*words, output, *more], same_as, name not in ("Beam", "TFDS"))

    def _written_by_loop(self, kind: str, source: Path, copies: int) -> Path:
        """One file, with its records so many times."""
        folder = source.parent.with_name(f"{source.parent.name}-tfrecord")
        if not (folder / "all.tfrecord").exists():
            folder.mkdir(exist_ok=True)
            loop = [python_of("peers", self.root), HERE / "peers" / "with_loop.py", kind, source, folder]
            subprocess.run(list(map(str, loop)), check=True, capture_output=True)
            content = (written := folder / "data.tfrecord-0").read_bytes()
            with written.open("ab") as stream:
                stream.writelines([content] * (copies - 1))
            written.rename(folder / "all.tfrecord")
        return folder / "all.tfrecord"

    def _copy(self, name: str, workload: Workload, times: float = 1) -> Entrant:
        source = self._input(workload, times)
        return Entrant(name, source, lambda output: ["cp", "-r", "--reflink=never", source.parent, output])

    def _input(self, workload: Workload, times: float = 1) -> Path:
        return workload.prepare(self.root / "inputs", self.scale * times)


def _given(words: list[Any], output: Path) -> list[Any]:
    return words


ROUNDS = (
    "sequences",
    "arrays",
    "detection",
    "marginal",
    "scaling",
    "load",
    "records",
    "rebuilds",
    "validate",
    "cliffs",
    "memory",
)
