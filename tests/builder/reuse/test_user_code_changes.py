"""A rebuild gives what `--full` would, whatever the user's code imports, opens or remembers."""

import os
from unittest.mock import Mock

import h5py
import numpy as np
import pytest

from examples import answer
from shardwright.builder import write
from shardwright.records import DataError
from shardwright.records.errors import TransientError
from support import shardwright

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("incremental")]
READER = {"format": "python", "path": "in/*.txt", "source": {"reader": "own:read"}}


@pytest.mark.parametrize(
    ("code", "file", "before", "after"),
    [
        (
            "import sys; sys.path.append('lib')\nfrom far import X\ndef x(path): return X",
            "lib/far.py",
            "X = 1",
            "X = 2",
        ),
        ("import importlib\ndef x(path): return importlib.import_module('f' + 'ar').X", "far.py", "X = 1", "X = 2"),
        ("def x(path): return int(open(path + '.mask').read())", "in/a.txt.mask", "1", "2"),
        ("import numpy\nX = numpy.loadtxt('x.csv')\ndef x(path): return int(X)", "x.csv", "1", "2"),
        ("import os\ndef x(path): return 1 + os.path.exists(path + '.mask')", "in/a.txt.mask", None, ""),
        ("import pathlib\ndef x(path): return 1 + pathlib.Path('more/a').is_file()", "more/a", None, ""),
        ("import glob\ndef x(path): return 1 + len(glob.glob('more/*'))", "more/a", None, ""),
        ("import glob\ndef x(path): return 1 + len(glob.glob(path + '.mask'))", "in/a.txt.mask", None, ""),
        ("def x(path):\n (f := open('my-packages/x', 'a+')).seek(0)\n return int(f.read())", "my-packages/x", "1", "2"),
        ("def x(path):\n try: return int(open('x').read())\n except OSError: return 1", "x", None, "2"),
    ],
    ids=[
        "sys.path",
        "import_module",
        "a mask",
        "on import",
        "exists",
        "is_file",
        "glob",
        "a plain glob",
        "to append",
        "a failed open",
    ],
)
def test_what_the_code_has_read_is_watched(project, code, file, before, after):
    project.write("own.py", f"{code}\ndef read(path):\n open('log', 'a').write(path)\n yield {{'x': x(path)}}\n")
    project.write("in/a.txt", "")
    if before is not None:
        project.write(file, before)
    first = project.build(**READER)
    assert first.column("x") == [1] and not project.build(**READER).result.is_new
    project.write(file, after)
    second = project.build(**READER)
    assert second.column("x") == [2] and "which has changed" in second.result.reasons[-1]
    assert not answer("diff", first.folder, second.folder)["is_same"]


def test_it_stays_watched_while_its_records_are_reused(project):
    project.write("own.py", "def read(path): yield {'x': int(open(path + '.mask').read())}")
    for name in "ab":
        project.write(f"in/{name}.txt", name)
        project.write(f"in/{name}.txt.mask", "1")
        reused = project.build(**READER).result.shards["reused"]
    project.write("in/a.txt.mask", "2")
    assert reused == 1 and project.build(**READER).column("x") == [2, 1]


@pytest.mark.parametrize(("mask", "resumed"), [(1, 1), (2, 0)])
def test_a_dead_builds_work_is_taken_over_only_if_what_it_read_is_unchanged(project, monkeypatch, mask, resumed):
    project.write("own.py", "def read(path): yield {'x': int(open(path + '.mask').read())}")
    project.write("in/a.txt", ""), project.write("in/a.txt.mask", "1")
    with monkeypatch.context() as patch, pytest.raises(DataError, match="503"):
        patch.setattr(write, "write_shard", Mock(side_effect=TransientError("503")))
        project.build(**READER)
    project.write("in/a.txt.mask", str(mask))
    dataset = project.build(**READER)
    assert (dataset.column("x"), dataset.result.resumed) == ([mask], resumed)
    project.write("in/a.txt.mask", "3")
    assert project.build(**READER).column("x") == [3]


@pytest.mark.parametrize(
    "code",
    [
        "import h5py\ndef read(path): yield {'x': h5py.File('x.h5')['x'][0]}",
        "def read(path):\n import pyarrow.csv\n yield from pyarrow.csv.read_csv('x.csv').to_pylist()",
        "import subprocess\ndef read(path): yield {'x': int(subprocess.check_output(['tail', '-1', 'x.csv']))}",
    ],
    ids=["h5py", "pyarrow", "another program"],
)
def test_a_library_that_reads_unseen_needs_depends_on(project, code, request):
    def build(x, **settings):
        project.write("x.csv", f"x\n{x}\n")
        with h5py.File(project.path("x.h5"), "w") as file:
            file.create_dataset("x", data=[x], track_times=False)
        return project.build(**READER, **settings)

    project.write("own.py", code)
    project.write("in/a.txt", "")
    build(1)
    second = build(2)
    assert second.column("x") == [2] and f"Your code uses {request.node.callspec.id}" in second.result.reasons[-1]
    assert not build(2, depends_on=[]).result.is_new
    assert build(3, depends_on=["x.*"]).column("x") == [3] and not build(3, depends_on=["x.*"]).result.is_new


@pytest.mark.parametrize(
    ("state", "body", "what"),
    [
        ("set()", "if r['x'] not in S:\n  S.add(r['x'])\n  return r", "number of records"),
        ("[]", "S.append(0)\n return r | {'n': len(S)}", "n"),
        ("{}", "return r | {'id': S.setdefault(r['x'] % 149 > 0, len(S))}", "id"),
        ("[]", "S.append(0)\n return r if len(S) <= 100 else None", "number of records"),
        ("set()", "if r['x'] not in S:\n  S.add(r['x'])\n  return r | {'noise': random.random()}", "number of records"),
    ],
    ids=["seen", "a counter", "a vocabulary", "a limit", "seen and random"],
)
def test_state_stops_the_build(project, state, body, what):
    project.write("own.py", f"import random\nS = {state}\ndef f(r):\n {body}")
    project.jsonl({"x": number} for number in range(150))
    with pytest.raises(DataError, match=rf"keeps state: for data.jsonl, line \d+ it gives another {what} (.|\n)*drop"):
        project.build(preprocess="own:f")


@pytest.mark.parametrize(
    ("start", "body"),
    [
        ("", "return r | {'flip': random.random() < 0.5}"),
        ("random.seed(0); np.random.seed(0)", "return r | {'a': random.random(), 'b': np.random.rand()}"),
        ("G = np.random.default_rng(0); R = random.Random(0)", "return r | {'a': G.random(), 'b': R.random() < 0.5}"),
        ("G = np.random.RandomState(0)", "return [r] * G.randint(3)"),
        ("G = functools.cache(lambda: np.random.default_rng(0))", "return r | {'a': G().random(), 'b': G().random()}"),
        ("G = functools.cache(lambda: random.seed(0))", "G()\n return r | {'a': random.random()}"),
        (
            "import concurrent.futures as c; P = c.ThreadPoolExecutor(1); P.submit(int)",
            "return P.submit(dict, r).result()",
        ),
        ("S = {}", "return r | {'y': S.setdefault(r['x'], r['x'] * 2)}"),
        ("S = []", "S.append(0)\n return r | {'unstored': len(S)}"),
        ("", "return r.pop('x') % 2 and {'x': 1} or None"),
    ],
    ids=[
        "a coin",
        "global seeds",
        "seeded",
        "a random count",
        "made late",
        "seeded late",
        "threads",
        "a cache",
        "unstored",
        "in place",
    ],
)
def test_chance_and_caches_are_no_state(project, start, body):
    project.write("own.py", f"import functools, random, numpy as np\n{start}\ndef f(r):\n {body}")
    project.jsonl({"x": number} for number in range(40))
    assert project.build(preprocess="own:f", exclude="unstored").result.records["train"] > 10


def test_a_replay_leaves_the_functions_open_files_alone(project):
    project.write("blob", np.arange(20_000).tobytes())
    body = "F.seek(8 * r['x'])\n print(r, file=LOG, flush=True)\n return r['x'] % 10 and {'x': F.read(8)} or None"
    project.write("own.py", f"F, LOG = open('blob', 'rb'), open('log', 'w')\ndef f(r):\n {body}")
    project.jsonl({"x": number} for number in range(20_000))
    found = project.build(preprocess="own:f", features={"x": "bytes"}).column("x")
    assert found == [number.to_bytes(8, "little") for number in range(20_000) if number % 10]
    assert 20_000 < len(project.path("log").read_text().splitlines()) < 20_030


@pytest.mark.parametrize("is_from_pip", [True, False])
def test_a_large_library_on_the_python_path(project, is_from_pip):
    for number in range(1500):
        project.write(f"libs/big/m{number}.py", f"def later():\n import big.m{number + 1}\n")
    project.write("libs/big/__init__.py", "X = 1")
    if is_from_pip:
        project.write("libs/big-1.0.dist-info/RECORD", "big/__init__.py,,\n")
        project.write("libs/big/m0.py", "def rarely():\n import h5py")
    project.write("own.py", "import big, big.m0\ndef f(record): return {'x': big.X}")
    project.jsonl([{"x": 0}])
    config, environment = project.config(preprocess="own:f"), os.environ | {"PYTHONPATH": str(project.folder / "libs")}
    assert shardwright("build", config, env=environment).stdout.startswith("Published")
    assert shardwright("build", config, env=environment).stdout.startswith("Nothing has changed")
    project.write("libs/big/__init__.py", "X = 22")
    assert shardwright("build", config, env=environment).stdout.startswith("Published")
