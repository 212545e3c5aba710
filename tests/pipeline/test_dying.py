"""Builds that are killed, run out of disk, or overlap."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time

import pytest

from shardwright.builder import publish, write
from shardwright.inspection.history.prune import prune
from shardwright.inspection.validation.dataset import validate_dataset
from shardwright.records import DataError
from support import COMMAND

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("incremental")]
KILLS = int(os.environ.get("KILLS", 50))
# Forked from a process that has loaded Beam, so that the moments fall in the build and not in its imports.
KILLER = """
import json, os, random, signal, sys, time
import apache_beam
import shardwright.transforms.build_dataset
from shardwright.pipeline import build

for line in sys.stdin:
    seconds, start = json.loads(line), time.perf_counter()
    if not (child := os.fork()):
        try:
            build("config.json", ["--direct_num_workers=2"])
            os._exit(0)
        finally:
            os._exit(1)
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if time.perf_counter() - start > (seconds or 60):
            os.kill(child, signal.SIGKILL)
        time.sleep(0.001)
    print(json.dumps([os.waitstatus_to_exitcode(ended[1]), time.perf_counter() - start]), flush=True)
"""
WAITS = """
import os, time

def read(path):
    print(os.path.basename(path), file=open("ran", "a"), flush=True)
    while path.endswith("2") and os.path.exists("wait"):
        open("waiting", "w").close()
        time.sleep(0.05)
    yield {"x": int(open(path).read())}
"""


def left_in_staging(project):
    return list((project.output / ".staging").glob("*"))


def full_disk(*_):
    raise OSError(28, "No space left on device")


def test_kills_at_random_moments(project):
    chance, killed, counts = random.Random(0), 0, {}
    project.config(path="in", shuffle=True, num_shards=4, splits={"train": 0.8, "test": 0.2})
    with subprocess.Popen(
        [sys.executable, "-c", KILLER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=project.folder
    ) as killer:

        def run(seconds):
            number = chance.randrange(6)
            counts[number] = 500 + chance.randrange(500)
            project.jsonl(({"x": [row] * 9} for row in range(counts[number])), f"in/{number}.jsonl")
            print(json.dumps(seconds), file=killer.stdin, flush=True)
            return json.loads(killer.stdout.readline())

        assert run(None)[0] == 0
        status, whole = run(None)
        while killed < KILLS:
            status, taken = run(whole * chance.uniform(0.2, 1))
            assert status in (0, -signal.SIGKILL) and validate_dataset(project.output).ok
            killed, whole = killed + bool(status), whole if status else taken
        assert run(None)[0] == 0
    assert validate_dataset(project.output).records == sum(counts.values()) and not left_in_staging(project)


@pytest.fixture
def waiting(project, request):
    """The command, once it has read two of its three inputs."""
    project.write("own.py", WAITS)
    project.write("wait", "")
    for number in range(3):
        project.write(f"in/{number}", str(number))
    workers = f"--direct_num_workers={getattr(request, 'param', 1)}"
    command = [COMMAND, "build", project.config("python", "in", {"reader": "own:read"}), workers]
    environment = os.environ | {"TMPDIR": str(project.path("tmp/mine").parent)}
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True, env=environment
    ) as process:
        while not project.path("waiting").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        yield process
        project.path("wait").unlink(missing_ok=True)


def test_the_next_build_takes_over_what_a_killed_one_finished(project, waiting):
    os.killpg(waiting.pid, signal.SIGKILL)
    waiting.wait()
    project.path("wait").unlink()
    project.write("in/1", "7")
    assert project.build("python", "in", {"reader": "own:read"}).column("x") == [0, 7, 2]
    assert project.path("ran").read_text().split() == ["0", "1", "2", "1", "2"] and not left_in_staging(project)


def test_a_killed_build_leaves_nothing_in_tmpdir_once_another_has_run(project, waiting, monkeypatch):
    os.killpg(waiting.pid, signal.SIGKILL)
    waiting.wait()
    monkeypatch.setattr(tempfile, "tempdir", str(project.folder / "tmp"))
    project.jsonl([{"x": 1}])
    project.build(output="elsewhere")
    assert [name for name in os.listdir(project.folder / "tmp") if name.startswith(("beam", "shardwright"))] == []


@pytest.mark.parametrize("waiting", [1, 2], indirect=True)
def test_sigterm_ends_a_build_cleanly(project, waiting):
    waiting.terminate()
    assert waiting.wait(30) == 143 and not project.output.exists()
    assert "SIGTERM" in (said := waiting.stderr.read()) and "Traceback" not in said


def test_an_older_build_neither_is_cleared_nor_replaces_a_newer_one(project, waiting):
    project.jsonl([{"x": 5}])
    newer = project.build()
    assert len(left_in_staging(project)) == 1
    project.path("wait").unlink()
    assert waiting.wait(60) == 0 and "a build that started later" in waiting.stderr.read()
    assert validate_dataset(project.output).path == str(newer.folder) and not left_in_staging(project)
    assert sorted(validate_dataset(folder).records for folder in project.output.glob("2*")) == [1, 3]


@pytest.mark.parametrize(("age", "is_cleared"), [(50 * 60, False), (70 * 60, True)])
def test_a_build_on_another_machine_is_dead_once_its_heartbeat_has_expired(project, age, is_cleared):
    project.write(f"out/.staging/{'0' * 16}/heartbeat", json.dumps({"time": time.time() - age, "host": "another"}))
    project.jsonl([{"x": 1}])
    project.build()
    assert bool(left_in_staging(project)) != is_cleared


def test_after_a_failed_write_nothing_is_encoded_again(project, monkeypatch, small_ranges):
    project.jsonl({"x": number if number % 100 else "?"} for number in range(600))
    settings = {"features": {"x": "int64"}, "max_rejects": 6, "shuffle": True}

    with monkeypatch.context() as patch, pytest.raises(DataError, match="No space left"):
        patch.setattr(write, "write_shard", full_disk)
        project.build(**settings)
    resumed, fresh = project.build(**settings), project.build(**settings, output="fresh")
    assert resumed.result.resumed == 600 and not left_in_staging(project)
    assert resumed.column("x") == fresh.column("x") and resumed.listed() == fresh.listed()


def test_work_is_not_taken_over_once_its_class_ids_have_changed(project, monkeypatch, small_ranges):
    project.jsonl(({"kind": "dog"} for _ in range(300)), "in/0.jsonl")
    settings = {"path": "in", "features": {"kind": {"classes": "auto"}}}
    with monkeypatch.context() as patch, pytest.raises(DataError, match="No space left"):
        patch.setattr(write, "write_shard", full_disk)
        project.build(**settings)
    project.jsonl([{"kind": "cat"}], "in/1.jsonl")
    built = project.build(**settings)
    assert built.manifest["classes"]["kind"] == {"cat": 0, "dog": 1}
    assert built.result.resumed == 0 and built.column("kind") == [1] * 300 + [0]


def test_a_disk_that_really_fills(project):
    own_mounts = ["unshare", "--map-root-user", "--mount"]
    probe = [*own_mounts, "mount", "-t", "tmpfs", "none", project.folder]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    project.jsonl([{"x": "small"}], "in/0.jsonl")
    project.jsonl(({"x": f"{number:01000}"} for number in range(3000)), "large.jsonl")
    project.config(path="in")
    script = """
        mkdir out && mount -t tmpfs -o size=$1 none out && "$0" build config.json && cp large.jsonl in || exit 9
        "$0" build config.json; echo "status $?"
        "$0" validate out && mount -o remount,size=50m out && "$0" build config.json && "$0" validate out && ls -A out
    """
    ran = subprocess.run(
        [*own_mounts, "sh", "-c", script, COMMAND, "8m"], cwd=project.folder, capture_output=True, text=True
    )
    assert ran.returncode == 0 and "No space left on device" in ran.stderr and "Traceback" not in ran.stderr, ran.stderr
    for words in ("status 1", "is sound: 1 record.", "Took over 3,000 records", "is sound: 3,001 records."):
        assert words in ran.stdout
    assert ".staging" not in ran.stdout


def test_prune_keeps_the_version_that_a_running_build_builds_on(project, request):
    project.jsonl([{"x": 5}])
    base = project.build().result.version
    request.getfixturevalue("waiting")
    assert project.build(full=True).result.version != base
    assert base in prune(project.output, 1, None, is_dry_run=False).kept


def test_class_ids_that_another_build_gave_meanwhile_are_not_contradicted(project, monkeypatch):
    versions, sound = [], publish.pass_late_gates
    for names in (["cat"], ["cat", "dog"]):
        project.jsonl({"y": name} for name in names)
        versions.append(project.build(features={"y": {"classes": "auto"}}).result.version)
    project.write("out/LATEST", versions[0])
    monkeypatch.setattr(
        publish, "pass_late_gates", lambda *given: (sound(*given), project.write("out/LATEST", versions[1]))
    )
    project.jsonl([{"y": "bird"}])
    with pytest.raises(DataError, match="gives some classes other ids"):
        project.build(features={"y": {"classes": "auto"}})
