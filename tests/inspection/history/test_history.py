"""versions, diff, rollback and prune."""

import json
from datetime import timedelta

import pytest

from examples import command
from shardwright.builder import publish
from shardwright.inspection.history import rollback
from shardwright.inspection.history.diff import diff_versions
from shardwright.inspection.history.listing import list_versions
from shardwright.inspection.history.prune import prune
from shardwright.inspection.validation.dataset import validate_dataset
from shardwright.records import ConfigError, DataError, staging
from support import shardwright

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("incremental")]

FEATURES = {"x": "int64", "label": {"classes": "auto"}}


@pytest.fixture
def names(project):
    """Of four versions, each of which has one more input than the last."""
    built = []
    for number in range(4):
        project.jsonl([{"x": number, "label": f"class {number}"}], f"in/{number}.jsonl")
        built.append(project.build(path="in", features=FEATURES).result.version)
    return built


def run(*arguments):
    plain, as_json = shardwright(*arguments), shardwright(*arguments, "--json")
    assert plain.returncode == as_json.returncode == 0, plain.stderr + as_json.stderr
    return plain.stdout, json.loads(as_json.stdout)


def test_each_command_prints_for_people_and_for_programs(project, names):
    text, listed = run("versions", project.output)
    assert f"LATEST  {names[3]}" in text and [one["records"]["train"] for one in listed["versions"]] == [1, 2, 3, 4]
    text, difference = run("diff", names[1], project.output)
    assert "2 added  in/2.jsonl, in/3.jsonl" in text and difference["records"] == {"train": [2, 4]}
    assert difference["classes"] == {"label": {"class 2": [None, 2], "class 3": [None, 3]}}
    assert {(one["feature"], one["distance"]) for one in difference["statistics"]} == {("x", 0.5), ("label", 0.5)}
    text, pruned = run("prune", project.output, "--keep", "1", "--dry-run")
    assert "Would delete 3 versions" in text and pruned["deleted"] == names[:3]
    text, rolled = run("rollback", project.output)  # twice
    assert "--release" in text and (rolled["version"], rolled["previous"]) == (names[1], names[2])
    for arguments in (
        ["prune", project.output],
        ["versions", project.output / names[0]],
        ["rollback", project.output, "x"],
    ):
        refused = shardwright(*arguments)
        assert refused.returncode == 2 and "Traceback" not in refused.stderr


def test_diff_tells_what_breaks_readers(project, names):
    project.path("in/0.jsonl").unlink()
    project.jsonl([{"x": 9, "label": "class 1"}], "in/1.jsonl")
    project.build(path="in", features={"x": "int32", "y": {"dtype": "bool", "default": True}}, seed=3)
    difference = diff_versions(project.output / names[3], project.output)
    assert difference.inputs == {"added": [], "removed": ["in/0.jsonl"], "changed": ["in/1.jsonl"]}
    assert [(one.feature, one.breaks_readers) for one in difference.schema] == [
        ("x", True),
        ("label", True),
        ("y", False),
    ]
    assert difference.config["seed"] == [None, 3] and diff_versions(project.output, project.output).is_same


def test_diff_prints_only_what_has_moved(project):
    def record(n, shift=0):
        return {
            "text": "abcdefgh" + "i" * (n % 7 == 0),
            "same": n % 10,
            "top": 1 if n % 5 else 2 + shift,
            "all": n % 3 + shift,
        }

    project.jsonl(map(record, range(500)))
    first = project.build()
    project.jsonl(record(n, 5) for n in range(520))
    lines = command("diff", first.folder, project.build().folder).stdout.partition("Drift\n")[2].splitlines()
    assert [(line.split()[0], line.partition("%  ")[2].strip()) for line in lines] == [
        ("top", "percentile 80 went from 2 to 7"),
        ("all", "the median went from 1 to 6"),
    ]


def test_no_build_undoes_a_rollback_until_it_is_released(project, names, monkeypatch):
    sound = publish.write_manifest
    with monkeypatch.context() as patch, pytest.raises(DataError, match="rolled back"):  # one that is nearly done
        patch.setattr(
            publish, "write_manifest", lambda *given: (sound(*given), rollback.roll_back(project.output, names[1]))
        )
        project.build(path="in", features=FEATURES, full=True)
    with pytest.raises(DataError, match=r"rolled back to .* --release"):
        project.build(path="in", features=FEATURES)
    history = list_versions(project.output)
    assert (history.latest, history.is_held) == (names[1], True)
    rollback.release(project.output)
    assert project.build(path="in", features=FEATURES).result.records == {"train": 4}


def test_a_rollback_needs_a_whole_earlier_version(project, names):
    next((project.output / names[2]).glob("*.tfrecord-*")).unlink()
    with pytest.raises(DataError, match="shards that are missing"):
        rollback.roll_back(project.output)
    rollback.roll_back(project.output, names[0])
    with pytest.raises(ConfigError, match="no version before"):
        rollback.roll_back(project.output)


def test_prune_keeps_what_is_published_running_young_or_not_ours(project, names):
    rollback.roll_back(project.output, names[0])
    ours = [
        project.write(f"out/{name}", "mine")
        for name in ("notes.txt", f"{names[2]}/index/mine", "2020/manifest.json", ".staging/mine/a")
    ]
    assert prune(project.output, 0, timedelta(hours=1), is_dry_run=False).deleted == []
    running = staging.Staging(str(project.output), "0" * 16)
    with running.attended():
        project.write(f"out/.staging/{running.token}/{names[1]}/started", "")
        pruning = prune(project.output, 1, None, is_dry_run=False)
    assert (pruning.deleted, pruning.leftovers) == ([names[2]], []) and "did not write" in pruning.warnings[0]
    pruning = prune(project.output, 0, None, is_dry_run=False)
    assert (pruning.deleted, pruning.leftovers) == ([names[1], names[3]], [running.folder])
    assert all(path.exists() for path in ours) and validate_dataset(project.output).ok
    assert not (project.output / names[3]).exists()


def test_a_second_rollback_passes_over_the_version_that_the_first_withdrew(project, names):
    good = rollback.roll_back(project.output).version
    rollback.release(project.output)
    project.jsonl([{"x": 1}])
    assert project.build().result.version > names[-1] > good == rollback.roll_back(project.output).version
