import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pictures import write_coco
from shardwright.records import ConfigError, DataError

pytestmark = pytest.mark.long

READER = """
import os, time
import numpy as np

def read(path):
    with open("calls", "a") as calls:
        calls.write(f"{os.getpid()}\\n")
    time.sleep(0.3)
    words = open("vocab.txt").read().split()
    for word in open(path).read().split():
        yield {"id": words.index(word), "letters": np.ones(len(word), np.uint8)}

def twice(record):
    return None if record["id"] == 0 else [record | {"copy": n} for n in range(2)]
"""


def test_a_reader_and_a_preprocess_run_once_in_parallel(project):
    project.write("code.py", READER)  # the name of a module of Python's own
    project.write("vocab.txt", "a bb ccc")
    for name, text in {"1": "a bb", "2": "ccc", "3": "bb unknown a", "4": ""}.items():
        project.write(f"texts/{name}.txt", text)
    settings = {"preprocess": "code:twice", "depends_on": ["vocab.txt"], "max_rejects": 1}
    dataset = project.build(
        "python", "texts/*.txt", {"reader": "code:read"}, flags=["--direct_num_workers=2"], **settings
    )
    assert (dataset.column("id"), dataset.column("copy")) == ([1, 1, 2, 2, 1, 1], [0, 1] * 3)
    assert (dataset.kind("letters"), dataset.result.filtered) == (("uint8", [None]), 1)
    (reject,) = dataset.listed()
    assert (reject["file"], reject["row"], reject["reason"]) == ("texts/3.txt", 1, "read raised ValueError")
    assert "code.py, line 11" in reject["message"] and "words.index(word)" in reject["traceback"]
    assert {"code.py", "vocab.txt", "texts/4.txt"} <= {file["path"] for file in dataset.inputs}
    calls = project.path("calls").read_text().split()
    assert (len(calls), len(set(calls))) == (4, 2)


def test_records_made_from_one_share_its_split_but_not_its_place(project):
    project.write("prep.py", "def cut(record):\n    return ({'id': record['id'], 'part': n} for n in range(4))")
    project.jsonl({"id": number} for number in range(40))
    settings = {"splits": {"train": 0.5, "test": 0.5}, "shuffle": True}
    plain, cut = project.build(**settings), project.build(preprocess="prep:cut", **settings)
    assert sorted(cut.column("id", "test")) == sorted(plain.column("id", "test") * 4)
    assert len(set(cut.column("id")[:4])) > 1


def test_preprocess_gets_typed_values_and_can_mend_what_cannot_be_stored(project):
    project.write("prep.py", "def show(record):\n    return {'seen': repr(record)}")
    project.write("a.csv", "n,zip,x\n1,01067,\n2,10115,0.5")
    project.jsonl([{"rows": [[1], [1, 2]], "meta": {"a": None}}])
    table = {"x": pa.array([[1]], pa.list_(pa.int8())), "t": [datetime.timedelta(1)], "f": pa.array([1], pa.float32())}
    pq.write_table(pa.table(table), project.path("day=3/a.parquet"))
    sources = [
        {"format": "csv", "path": "a.csv"},
        {"format": "jsonl", "path": "data.jsonl"},
        {"format": "parquet", "path": "day*/*"},
    ]
    assert [seen.decode() for seen in project.build(sources, preprocess="prep:show").column("seen")] == [
        "{'n': 1, 'zip': '01067', 'x': None}",
        "{'n': 2, 'zip': '10115', 'x': 0.5}",
        "{'rows': [[1], [1, 2]], 'meta': {'a': None}}",
        "{'x': array([1], dtype=int8), 'f': np.float32(1.0), 'day': 3, 't': datetime.timedelta(days=1)}",
    ]


def test_preprocess_of_images(project):
    project.write(
        "prep.py", "def busy(record):\n    if len(record['bbox']):\n        return record | {'n': len(record['bbox'])}"
    )
    write_coco(project, {"a.jpg": [[1, 1, 5, 50]], "b.jpg": []})
    dataset = project.build("coco", "coco.json", preprocess="prep:busy")
    assert (dataset.column("n"), dataset.column("bbox"), dataset.manifest["task"]) == (
        [1],
        [[[1, 1, 6, 20]]],
        "detection",
    )
    assert (dataset.result.filtered, dataset.result.changes) == (1, {"box clipped": 1})


@pytest.mark.parametrize(
    ("code", "error", "expected"),
    [
        (None, ConfigError, "there is no module prep"),
        ("import absent_library", ConfigError, "(?s)cannot be imported.*absent_library"),
        ("def runs(record): pass", ConfigError, "no function run. Did you mean 'runs'"),
        ("def run(record): return 5", DataError, "must give dicts"),
        ("def run(record): pass", DataError, "all 1 were filtered out"),
        (
            "def run(record): return record['y']",
            DataError,
            r"line 1: the record made run raise KeyError: 'y' \(prep.py",
        ),
        ("import os\ndef run(record): os._exit(9)", DataError, "ended with status 9, on data.jsonl"),
    ],
)
def test_a_mistake_in_the_users_code(project, code, error, expected):
    project.jsonl([{"x": 1}])
    if code:
        project.write("prep.py", code)
    with pytest.raises(error, match=expected):
        project.build(preprocess="prep:run")


def test_an_edited_module_is_used(project):
    np.save(project.path("x.npy"), np.arange(2))
    for factor in (2, 3):
        project.write("lib/prep.py", f"def run(record):\n    return {{'y': {factor} * record['x']}}")
        assert project.build("npy", "x.npy", preprocess="lib.prep:run").column("y") == [0, factor]


def test_a_preprocess_that_changes_nothing_changes_nothing(project):
    project.write("prep.py", "def same(record):\n    assert record['x'] == 3\n    return record")
    project.write("a.csv", 'q,x,label,list\nok,3,True,"[1,2]"\nbad,error,1.50,[]\nok,3,1.50,[3]')
    features = {"x": {}, "label": {"classes": "auto"}, "list": {"dtype": "int8", "shape": [None]}}
    plain, passed = (
        project.build("csv", "a.csv", features=features, where={"q": "ok"}, preprocess=code)
        for code in (None, "prep:same")
    )
    assert [plain.column(name) for name in features] == [passed.column(name) for name in features]
    assert passed.manifest["classes"] == {"label": {"1.50": 0, "True": 1}}
