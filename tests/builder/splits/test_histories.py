"""After any series of changes no record has moved, none leaks, and a rebuild is what `--full` gives."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from histories import CHANGES, FORMATS, History
from shardwright.builder.outcome import BuildResult
from support import ROOT, Dataset

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("incremental")]
SEEDS = range(int(os.environ.get("REBUILD_SEEDS", 1)))


def follow(history, steps, **settings):
    project = history.project
    for kind in history.changes(steps):
        config = history.save(**settings)
        shutil.rmtree(project.folder / "full", ignore_errors=True)
        shutil.copytree(project.output, project.folder / "full")
        rebuilt, full = project.build(**config), project.build(**config, output="full", full=True)
        print(kind, rebuilt.result.shards)
        assert history.check(rebuilt) == history.placed(full)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("format", FORMATS)
def test_a_series_of_changes(project, format, seed):
    history = History(project, format, seed)
    settings = {"shuffle": history.chance.random() < 0.5, "num_shards": history.chance.choice([None, 3])}
    history.check(project.build(**history.save(**settings)))
    follow(history, len(CHANGES), **settings)


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    """A folder from which Python imports the release that wrote format 1."""
    folder = tmp_path_factory.mktemp("release") / "shardwright"
    archive = subprocess.run(
        ["git", "archive", "ff91b5b", "pipeline", "transforms", "records"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip("this copy has no git history")
    folder.mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    (folder / "__init__.py").touch()
    return folder.parent


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("format", FORMATS)
def test_a_dataset_of_the_first_release(project, first_release, format, seed):
    history = History(project, format, f"old {seed}")
    code = "import sys; from shardwright.pipeline import build; print(build(sys.argv[1]).model_dump_json())"
    command = [sys.executable, "-c", code, project.config(**history.save())]
    environment = os.environ | {"PYTHONPATH": str(first_release)}
    printed = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    old = Dataset(BuildResult(path=json.loads(printed)["path"]))
    assert old.manifest["format_version"] == 1
    history.check(old, is_of_today=False)
    follow(history, 4)
