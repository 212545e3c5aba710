import itertools

import numpy as np
import pytest

from pictures import noise, write_coco
from shardwright.inspection.validation.dataset import validate_dataset


def test_a_trial_never_moves_latest(project, small_ranges):
    project.jsonl({"x": number} for number in range(500))
    assert project.build(limit=10).column("x") == list(range(10))
    assert [path.name for path in project.output.iterdir()] == ["trial"]
    version = project.build().result.version
    project.write("data.jsonl", project.path("data.jsonl").read_text() + "a bad line that a trial does not reach")
    trial = project.build(limit=7)
    assert (trial.result.is_trial, validate_dataset(trial.folder).records) == (True, 7)
    assert (project.output / "LATEST").read_text().strip() == version


def test_a_trial_draws_on_every_source_and_split(project):
    project.jsonl([{"x": 1}], "small.jsonl")
    project.jsonl([{"x": 1}] * 100, "large.jsonl")
    np.savez(project.path("a.npz"), x_train=np.ones(50, int), x_val=np.ones(50, int))
    sources = [
        {"format": "jsonl", "path": {"train": "large.jsonl", "test": "small.jsonl"}},
        {"format": "npz", "path": "a.npz"},
    ]
    assert project.build(sources, limit=20).result.records == {"train": 9 + 5, "test": 1, "val": 5}


def test_a_trial_stops_the_users_code(project):
    project.write("endless.py", "def read(path):\n    while True:\n        yield {'x': 1}")
    assert project.build("python", "endless.py", {"reader": "endless:read"}, limit=5).result.records == {"train": 5}


@pytest.mark.parametrize("format", ["coco", "image_folder"])
def test_a_trial_of_images(project, format):
    names = [f"{'ab'[number // 10]}/{number}.jpg" for number in range(20)]
    for seed, name in enumerate(names):
        project.write(f"d/{name}", noise(seed=seed))
    write_coco(project, {name: [[1, 1, 5, 5]] for name in names}, "d/coco.json")
    dataset = project.build(format, "d" if format == "coco" else "d/*/*.jpg", limit=4)
    assert (dataset.result.records, len(dataset.manifest["labels"])) == ({"train": 4}, 2)


def test_a_trial_looks_past_what_is_left_out(project):
    project.write("prep.py", "def late(record):\n    return [record] * 9 if record['x'] > 20 else None")
    for split, day in itertools.product(("train", "test"), range(12)):
        project.jsonl(({"x": number} for number in range(30)), f"{split}/day={day}/a.jsonl")
    dataset = project.build(path={"train": "train", "test": "test"}, where={"day": 11}, preprocess="prep:late", limit=4)
    assert dataset.result.records == {"train": 2, "test": 2}
