"""The job that Beam makes for Dataflow. The service is never reached: each command runs with no network at all."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import version

import pytest
from apache_beam.portability.api import beam_runner_api_pb2

from shardwright.records import load
from support import COMMAND, ROOT

DATAFLOW = ["--runner=DataflowRunner", "--project=project", "--region=region"]
DRY_RUN = [*DATAFLOW, "--dry_run=true", "--temp_location=gs://bucket/tmp"]
RUN_TEMPLATE = """
import sys
import shardwright.transforms
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import fn_runner

assert shardwright.transforms.__file__.startswith(sys.argv[2])
pipeline = beam_runner_api_pb2.Pipeline.FromString(open(sys.argv[1], "rb").read())
for environment in pipeline.components.environments.values():
    environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
    del environment.dependencies[:]
fn_runner.FnApiRunner().run_via_runner_api(pipeline, PipelineOptions([]))
"""


def offline(*command, **options):
    cut_off = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*cut_off, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace")
    return subprocess.run([*cut_off, *map(str, command)], capture_output=True, text=True, timeout=120, **options)


def template_flags(folder):
    places = [f"--{name}_location={folder / name}" for name in ("temp", "staging", "template")]
    return [*DATAFLOW, "--dataflow_endpoint=http://localhost:9", "--no_auth", *places]


def staged(folder, pattern):
    (path,) = (folder / "staging").rglob(pattern)
    return path


def test_a_template_carries_all_it_needs_and_each_run_makes_a_version(project, tmp_path_factory):
    home, cloud = project.folder / "home", tmp_path_factory.mktemp("cloud")
    code = "from helpers.scale import FACTOR\nimport far\n"
    body = "def scale(record):\n    return {'x': record['x'] * FACTOR + int(open('offset.txt').read()) + far.MORE}\n"
    project.write("home/own.py", code + body)
    project.write("home/helpers/scale.py", "from .base import TEN as FACTOR\n")
    project.write("home/helpers/base.py", "TEN = 10\n")
    project.write("home/offset.txt", "1")
    project.write("home/library/far.py", "MORE = 2\n")
    source = {"format": "jsonl", "path": str(project.folder / "in")}
    config = {"source": source, "preprocess": "own:scale", "depends_on": "offset.txt", "output": str(project.output)}
    project.write("home/config.json", json.dumps(config))

    own_path = os.environ | {"PYTHONPATH": str(home / "library")}
    made = offline(COMMAND, "build", home / "config.json", "--json", *template_flags(cloud), env=own_path)
    assert made.returncode == 0, made.stderr
    assert "WARNING: The workers cannot reach" in made.stderr and not project.output.exists()
    assert json.loads(made.stdout)["template"] == str(cloud / "template")
    assert "shardwright-0" in (cloud / "template").read_text()

    graph = beam_runner_api_pb2.Pipeline.FromString(staged(cloud, "pipeline.pb").read_bytes())
    names = {transform.unique_name for transform in graph.components.transforms.values()}
    assert {f"BuildDataset/{name}" for name in ("EncodeChunks", "ValidateShards", "Publish")} <= names

    wheel, worker = staged(cloud, "*.whl"), cloud / "worker"
    metadata = zipfile.ZipFile(wheel).read(f"shardwright-{version('shardwright')}.dist-info/METADATA").decode()
    assert f"Requires-Dist: zlib-ng=={version('zlib-ng')}\n" in metadata and "pytest" not in metadata
    assert (
        offline(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", worker, wheel).returncode
        == 0
    )
    shutil.rmtree(home)

    def run_template():
        environment = os.environ | {"PYTHONPATH": str(worker), "TMPDIR": str(cloud)}
        return offline(
            sys.executable, "-c", RUN_TEMPLATE, staged(cloud, "pipeline.pb"), worker, env=environment, cwd=cloud
        )

    for runs, expected in enumerate(([3], [3, 13])):
        project.jsonl([{"x": runs}], f"in/{runs}.jsonl")
        assert (ran := run_template()).returncode == 0, ran.stderr
        assert sorted(int(record["x"]) for record in load(project.output)) == expected
    assert len(before := sorted(project.output.iterdir())) == 3  # two versions, and LATEST

    project.write("in/2.jsonl", "not JSON\n")
    assert "1 of 3 records was rejected" in (ran := run_template()).stderr and ran.returncode
    assert sorted(project.output.glob("[!.]*")) == [*before, project.output / "rejects"]
    assert not list(project.output.glob(".staging/*/*/[sv]*/*"))  # only the note stays, for any retried task
    project.path("in/2.jsonl").unlink()
    assert run_template().returncode == 0 and not (project.output / ".staging").exists()


def test_a_dry_run_touches_no_store_and_names_a_library_that_workers_lack(project):
    project.write("own.py", "import numpy, json, pytest\ndef keep(record): return record\n")
    config = project.config(path="s3://bucket/in", output="gs://bucket/out", preprocess="own:keep")
    made = offline(COMMAND, "build", config, *DRY_RUN, "--num_workers=7", "--labels=team=x")
    assert made.returncode == 0 and "It was not run" in made.stdout, made.stderr
    assert "Your code imports pytest, which the workers may lack" in made.stderr


MISTAKES = {
    "local paths": ({}, DRY_RUN, ["`output` is /", "`source.path` is /", "data.jsonl"]),
    "a local linked file": (
        {"path": "gs://bucket/in", "output": "gs://bucket/out", "features": {"x": {"file": "scans/{id}.npy"}}},
        DRY_RUN,
        ["`features.x.file` is /"],
    ),
    "no flags": ({}, ["--runner=DataflowRunner"], ["Dataflow needs --project=PROJECT", "--temp_location=gs://"]),
    "a local temp": ({}, [*DATAFLOW, "--temp_location=/tmp/x"], ["needs a folder in a bucket"]),
    "another runner": ({}, ["--template_location=gs://bucket/t"], ["is for --runner=DataflowRunner"]),
    "a misspelled flag": ({}, [*DRY_RUN, "--jsn"], ["Did you mean --json?"]),
}


@pytest.mark.parametrize(("settings", "flags", "expected"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_found_before_submitting(project, settings, flags, expected):
    refused = offline(COMMAND, "build", project.config(**settings), *flags)
    assert refused.returncode == 2 and all(words in refused.stderr for words in expected), refused.stderr
    assert "Traceback" not in refused.stderr and not project.output.exists()


@pytest.mark.parametrize(("module", "extra"), [("boto3", "aws"), ("google.cloud.dataflow", "gcp")])
def test_a_missing_extra_is_named(project, module, extra):
    without = f"import sys; sys.modules[{module!r}] = None; from shardwright.pipeline.cli import main; main()"
    config = project.config(path="s3://bucket/in", output="gs://bucket/out")
    refused = offline(sys.executable, "-c", without, "build", config, *DRY_RUN)
    assert refused.returncode == 2 and f"pip install '.[{extra}]'" in refused.stderr, refused.stderr


def test_the_flex_templates_launcher_takes_the_parameters_of_its_metadata(project, tmp_path_factory):
    cloud, folder = tmp_path_factory.mktemp("cloud"), ROOT / "deploy" / "dataflow"
    given = {"config": project.config(), "output": "gs://bucket/elsewhere", "source_path": "s3://bucket/in"}
    parameters = [
        f"--{one['name']}={given[one['name']]}"
        for one in json.loads((folder / "metadata.json").read_text())["parameters"]
    ]
    launched = offline(
        sys.executable, folder / "launch.py", *parameters, *template_flags(cloud), "--sdk_container_image=own"
    )
    assert launched.returncode == 0 and "cannot reach" not in launched.stderr, launched.stderr
    metadata = zipfile.ZipFile(staged(cloud, "*.whl")).read(f"shardwright-{version('shardwright')}.dist-info/METADATA")
    assert b"Requires-Dist: boto3>=" in metadata and b"==" not in metadata  # the image has its own versions
    for dockerfile in folder.glob("*.Dockerfile"):
        text = dockerfile.read_text()
        copied = [
            word
            for line in text.splitlines()
            if line.startswith("COPY ") and "--from" not in line
            for word in line.split()[1:-1]
        ]
        assert copied and all((ROOT / name).exists() for name in copied)
    assert f"_sdk:{version('apache-beam')}" in (folder / "worker.Dockerfile").read_text()
