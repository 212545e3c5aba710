"""A bundle that fails halfway, runs twice, or finishes after its retry did, changes nothing."""

import contextlib
import functools

import pytest

from pictures import write_detection_set
from shardwright.builder import infer, publish
from shardwright.builder.shuffle import routes
from shardwright.inspection.validation.dataset import validate_dataset
from shardwright.pipeline import run
from shardwright.records import DataError, ShardwrightError, storage
from shardwright.records.errors import TransientError
from shardwright.transforms import tasks
from support import as_on_a_cluster

pytestmark = pytest.mark.long

SETTINGS = {"shuffle": True, "splits": {"train": 0.7, "test": 0.3}, "num_shards": 5, "max_rejects": 9}


@pytest.fixture(params=["records", "images"])
def rebuild(project, small_ranges, request):
    if request.param == "images":
        write_detection_set(project, 12)
        return lambda output: project.build("coco", "coco.json", output=output, **SETTINGS)
    project.jsonl({"id": n, "x": [n] * (n % 9)} if n % 100 else {"id": "?"} for n in range(500))
    features = {"id": "int64", "x": {"dtype": "int32", "shape": [None]}}
    return lambda output: project.build(features=features, output=output, **SETTINGS)


def files_of(dataset):
    files = {
        str(path.relative_to(dataset.folder)): path.read_bytes() for path in dataset.folder.rglob("*") if path.is_file()
    }
    manifest = {key: value for key, value in dataset.manifest.items() if key not in ("version", "config")}
    manifest["files"] = [file for file in manifest["files"] if file["file"] != "report.html"]
    report = files["report.html"].replace(str(dataset.folder).encode(), b"").replace(dataset.folder.name.encode(), b"")
    return files | {"manifest.json": manifest, "report.html": report}


def spy(monkeypatch, module, name):
    calls, sound = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(1) or sound(*arguments))
    return calls


def test_each_way_of_shuffling_gives_the_same_files(rebuild, monkeypatch):
    merges, scatters = spy(monkeypatch, routes, "merge"), spy(monkeypatch, routes, "scatter")
    plain = files_of(rebuild("plain"))
    assert not merges and not scatters
    monkeypatch.setattr(routes, "FEW_SLICES", 0)
    assert files_of(rebuild("merged")) == plain and merges and not scatters
    as_on_a_cluster(monkeypatch)
    monkeypatch.setattr(routes, "_MOST_REREADS", 0)
    assert files_of(rebuild("scattered")) == plain and scatters


def test_attempts_that_die_repeat_and_come_late(rebuild, monkeypatch, project):
    expected, sound_create, sound_perform = files_of(rebuild("plain")), storage.files._DISK.create, tasks._Call._perform
    late, dying = [], set()

    @contextlib.contextmanager
    def create(path):
        with sound_create(path) as stream:
            yield stream
            if dying:
                stream.truncate(stream.tell() // 2)
                raise TransientError("killed")

    def perform(step, item, sides):
        item = list(item) if step._unpack is tasks._all_values else item
        attempt = functools.partial(sound_perform, step, item, sides)
        if step._function.__name__ == "conclude_build":
            return attempt()
        if is_last := step._function.__name__ == "publish_version":
            run_late()
        else:
            dying.add(True)
            with contextlib.suppress(TransientError):
                attempt()
            dying.clear()
        first = attempt()
        if is_last:
            run_late()
            assert attempt() == first
        late.append(attempt)
        return attempt()

    def run_late():
        for attempt in late:
            with contextlib.suppress(ShardwrightError, OSError):  # its runner no longer listens
                attempt()

    as_on_a_cluster(monkeypatch)
    monkeypatch.setattr(type(project), "workers", 1)
    monkeypatch.setattr(storage.files._DISK, "create", create)
    monkeypatch.setattr(tasks._Call, "_perform", perform)
    dataset = rebuild("out")
    run_late()
    assert len(late) > 30 and files_of(dataset) == expected and validate_dataset(project.output).ok


def test_a_late_attempt_of_code_that_is_not_repeatable_is_ignored(project, monkeypatch):
    project.write("own.py", "import os\ndef tag(record): return {os.urandom(4).hex(): record['x']}\n")
    project.jsonl([{"x": 1}])
    sound = infer._spool_once
    monkeypatch.setattr(infer, "_spool_once", lambda *arguments: (sound(*arguments), sound(*arguments))[0])
    dataset = project.build(preprocess="own:tag")
    assert [dataset.column(name) for name in dataset.features] == [[1]]


def test_a_job_that_is_restarted_after_its_end_publishes_no_second_version(project, monkeypatch):
    project.jsonl([{"x": 1}])
    sound = run.runner.run_graph
    monkeypatch.setattr(run.runner, "run_graph", lambda *arguments: (sound(*arguments), sound(*arguments)))
    assert [project.build().result.version, "LATEST"] == storage.list_names(str(project.output))


def test_a_build_whose_staging_was_cleared_does_not_publish(project, monkeypatch):
    project.jsonl([{"x": 1}])
    first, sound = project.build(), publish.write_manifest
    monkeypatch.setattr(
        publish, "write_manifest", lambda at, manifest: (storage.delete(f"{at}/../started"), sound(at, manifest))
    )
    with pytest.raises(DataError, match="called off"):
        project.build()
    assert validate_dataset(project.output).path == str(first.folder)
