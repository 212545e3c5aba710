"""Which folders in TMPDIR a build clears."""

import subprocess
import sys
import tempfile

import pytest

HOLDS = """
from shardwright.records import temporary
with temporary.temporary_folder() as folder:
    print(folder, flush=True)
    input()
"""


@pytest.fixture
def tmp(project, monkeypatch):
    (folder := project.folder / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.mark.long
def test_a_build_clears_the_folders_of_the_dead_and_no_others(project, tmp):
    project.jsonl([{"x": 1}])
    notes = project.write("tmp/shardwright-notes/mine", "")
    with subprocess.Popen([sys.executable, "-c", HOLDS], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        held = tmp / holder.stdout.readline().decode().strip()
        project.build()
        assert held.exists()
        holder.kill()
    project.build()
    assert not held.exists() and notes.exists()
