"""Where a build keeps its files, and what a sweep may delete."""

import json
import os
import time
from pathlib import Path

import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from shardwright.builder import write as shard_writing
from shardwright.pipeline import runner, write
from shardwright.pipeline.jobs import JobError
from shardwright.records import ConfigError, ShardwrightError, staging, storage
from shardwright.records.staging import Staging, heartbeat, running, sweep
from shardwright.records.versions import new_version

TOKEN, OLD = "0" * 16, "20200101T000000.000000Z-abc"
CLUSTER = ["--runner=FlinkRunner", "--environment_type=LOOPBACK"]


@pytest.fixture
def cluster(project, monkeypatch):
    """A cluster's flags. The graph that is made for it is run here."""

    def run_here(graph, options, target):
        try:
            runner._run_locally(graph, options if target.is_local else PipelineOptions([]))
        except Exception as error:
            raise JobError(str(error)) from error

    monkeypatch.setattr(runner, "run_transform", run_here)
    return [*CLUSTER, f"--temp_location={project.folder}/temp"]


@pytest.fixture
def written(monkeypatch):
    paths, create = [], storage.files._DISK.create
    monkeypatch.setattr(storage.files._DISK, "create", lambda path, *more: paths.append(path) or create(path, *more))
    return paths


def files_below(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def test_a_cluster_keeps_scratch_and_given_records_in_its_temp_location(project, cluster, written):
    assert write(({"x": x} for x in range(9)), project.output, options=cluster).records == {"train": 9}
    for kind in ("/scratch/", "/given/"):
        places = {Path(path).relative_to(project.folder).parts[0] for path in written if kind in path}
        assert places == {"temp"}
    assert os.listdir(project.folder / "temp") == []


@pytest.mark.usefixtures("incremental")
@pytest.mark.parametrize("next_temp", ["temp", "another"])
def test_a_dead_builds_scratch_there_is_resumed_from_and_swept(project, cluster, monkeypatch, next_temp):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    project.jsonl({"x": x} for x in range(50))
    with monkeypatch.context() as patch, pytest.raises(ShardwrightError, match="No space left"):
        patch.setattr(shard_writing, "write_shard", full_disk)
        project.build(flags=cluster)
    assert files_below(project.folder / "temp")
    assert project.build(flags=[*CLUSTER, f"--temp_location={project.folder / next_temp}"]).result.resumed == 50
    assert os.listdir(project.folder / "temp") == [] and not (project.output / ".staging").exists()


@pytest.mark.parametrize("linked", ["", OLD])
def test_a_forged_heartbeat_or_link_deletes_nothing_elsewhere(project, linked):
    other = Staging(str(project.folder / "other"), TOKEN, str(project.folder / "temp"), is_local=False)
    kept = [project.write(f"{other.scratch(OLD)}/run", ""), project.write(f"theirs/{OLD}/started", "")]
    for temp_location in (other.temp_location, other.work, project.folder / "theirs", "../temp", "ftp://x", 7, "\0"):
        beat = {"time": 0, "host": "another", "temp_location": temp_location}
        project.write(f"out/.staging/{TOKEN}/heartbeat", json.dumps(beat, default=str))
        project.write(f"out/.staging/{TOKEN}/{OLD}/started", "")
        assert len(sweep(str(project.output))) == 1

    own = Staging(str(project.output), "2" * 16, str(project.folder), is_local=False)
    own.begin(OLD, None)
    heartbeat.write_beat(f"{own.folder}/heartbeat", own.temp_location, is_last=True)
    storage.delete(f"{own.folder}/{OLD}/heartbeats")
    kept.append(project.write(f"theirs/{OLD}/scratch/mine", ""))
    project.path(Path(own.work, linked)).symlink_to(project.folder / "theirs" / linked)
    os.symlink(project.folder / "theirs", project.output / ".staging" / ("1" * 16))
    os.symlink(project.folder / "theirs" / OLD, f"{own.folder}/{OLD}0")
    assert sweep(str(project.output)) == [own.folder] and all(path.exists() for path in kept)


def test_each_worker_has_a_heartbeat_of_its_own_and_writes_it_once_a_minute(project, written, monkeypatch):
    build = Staging(str(project.output), TOKEN, is_local=False, is_awaited=False)
    build.begin(OLD, None)
    written.clear()
    for process in "abc":
        monkeypatch.setattr(running, "_PROCESS", process)
        monkeypatch.setattr(running, "_last_beats", {})
        for _ in range(5):
            with build.showing_life(OLD):
                pass
    assert len(written) == len(set(written)) == 3
    assert staging.running_versions(build.output) >= {OLD} and sweep(build.output) == []


def test_a_waiting_command_keeps_beating(project, monkeypatch):
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.01)
    build, deadline = Staging(str(project.output), TOKEN, is_local=False), time.monotonic() + 20
    with build.attended():
        heartbeat.write_beat(f"{build.folder}/heartbeat", "", is_last=True)
        while sweep(build.output, is_dry_run=True):
            assert time.monotonic() < deadline


def test_the_note_of_an_unattended_run_stays_until_a_sweep(project):
    build, version = Staging(str(project.output), TOKEN, is_local=False, is_awaited=False), new_version(None)
    build.begin(version, None)
    storage.write(build.note_path(version), b"{}")
    build.clear_version(version)
    build.tidy()
    assert build.is_called_off(version) and storage.is_file(build.note_path(version))
    build.sweep()
    assert os.listdir(project.output) == []


@pytest.mark.usefixtures("incremental")
@pytest.mark.parametrize("is_on_cluster", [False, True])
def test_a_dry_run_writes_nothing_to_the_output(project, cluster, written, is_on_cluster):
    flags = cluster if is_on_cluster else None
    project.jsonl([{"x": 1}], "in/0.jsonl")
    project.write("blocked", "a file, below which not even root can make a folder")
    assert project.build(path="in", flags=flags, dry_run=True, output="blocked/out").reasons

    project.build(path="in")
    project.jsonl([{"x": 2}], "in/1.jsonl")
    before = project.output.stat().st_mtime_ns, files_below(project.output)
    written.clear()
    assert project.build(path="in", flags=flags, dry_run=True).reasons
    assert not [path for path in written if path.startswith(str(project.output))]
    assert (project.output.stat().st_mtime_ns, files_below(project.output)) == before


def test_a_dry_run_on_a_cluster_needs_a_temp_location(project):
    with pytest.raises(ConfigError, match="needs a --temp_location"):
        project.build(flags=CLUSTER, dry_run=True)
