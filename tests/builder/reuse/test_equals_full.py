"""After any series of changes, an incremental build holds what a full one does."""

import json
import os
import random
import shutil

import numpy as np
import pytest

from pictures import noise, write_coco
from shardwright.builder.reuse import shards
from shardwright.inspection.validation.dataset import validate_dataset

pytestmark = pytest.mark.usefixtures("incremental")

SEEDS = range(int(os.environ.get("REBUILD_SEEDS", 2)))
STEPS = 7
SHARED_CHOICES = {
    "shuffle": [True, False],
    "num_shards": [None, None, 3, 4],
    "splits": [None, {"train": 0.7, "test": 0.3}],
    "compression": ["none", "gzip"],
    "name": ["set", "other"],
}


class Inputs:
    """Things by name, which `save` turns into files."""

    def __init__(self, project, chance):
        self.project, self.chance, self.things = project, chance, {}

    def change(self):
        name, action = (
            self.chance.choice(sorted(self.things)),
            self.chance.choice(["add", "add", "edit", "remove", "rename"]),
        )
        if action in ("remove", "rename") and len(self.things) > 2:
            old = self.things.pop(name)
            self.things |= {self.new_name(): old} if action == "rename" else {}
        else:
            self.things[name if action == "edit" else self.new_name()] = self.make(self.things[name])

    def new_name(self):
        return f"{self.chance.randrange(10**6)}"


class Lines(Inputs):
    choices = {"where": [{}, {"day": [0, 1]}], "shard_by": [None, None, "day"]}  # noqa: RUF012

    def make(self, old=None):
        chance, odd = self.chance, self.chance.choice([{}] * 5 + [{"x": [0.5]}, {"late": "yes"}])
        rows = [
            {"id": chance.randrange(10**9), "day": n % 3, "x": [n] * (n % 4)} for n in range(chance.randrange(3, 60))
        ]
        return [*map(json.dumps, [*rows, rows[0] | odd]), *["{broken"] * chance.randrange(2)]

    def save(self):
        for name, lines in self.things.items():
            self.project.write(f"in/{name}.jsonl", "\n".join(lines))
        return {"path": "in"}


class Linked(Inputs):
    choices = {"preprocess": [None, "own:cut"]}  # noqa: RUF012

    def make(self, old=None):
        return None if self.chance.random() < 0.15 else [self.chance.random() for _ in range(self.chance.randrange(4))]

    def save(self):
        self.project.write("own.py", "def cut(record): return [record] * (len(record['x']) % 3)\n")
        for part in range(2):
            ids = [name for name in self.things if int(name) % 2 == part]
            self.project.write(f"in/{part}.csv", "\n".join(["id", "fixed", *ids]))
        for name, values in (self.things | {"fixed": [1.0]}).items():
            if values is not None:
                np.save(self.project.path(f"in/x/{name}.npy"), np.array(values))
        return {"format": "csv", "path": "in/*.csv", "features": {"id": "string", "x": {"file": "in/x/{id}.npy"}}}


class Images(Inputs):
    choices = {"max_side": [None, None, 30]}  # noqa: RUF012

    def make(self, old=None):
        chance = self.chance
        boxes = [
            {"bbox": [chance.randrange(9), 2, chance.choice([9, 9, 9, 9, 50]), 9], "category_id": chance.choice([1, 2])}
            for _ in range(chance.randrange(3))
        ]
        new = chance.randrange(12), boxes  # so few pictures that some come twice, and the first is broken
        return chance.choice([(new[0], old[1]), (old[0], boxes)]) if old else new

    def save(self):
        for name, (picture, _) in self.things.items():
            self.project.write(f"in/{name}.jpg", noise(seed=picture) if picture else b"no image")
        write_coco(
            self.project, {f"{name}.jpg": boxes for name, (_, boxes) in sorted(self.things.items())}, "in/coco.json"
        )
        return {"format": "coco", "path": "in/coco.json"}


def contents(dataset):
    manifest, lists = dataset.manifest, ["rejects", *["changes", "leaks"] * bool(dataset.manifest["task"])]
    statistics = {
        (split, name): (own["present"], own["largest_shape"], own["classes"])
        for split, features in manifest["statistics"].items()
        for name, own in features.items()
        if own["present"]
    }
    return {
        "records": {
            split: sorted(
                repr(sorted((name, str(one.dtype), one.shape, one.tolist()) for name, one in record.items()))
                for record in dataset.records(split)
            )
            for split in manifest["splits"]
        },
        "lists": [
            sorted(
                repr({k: v for k, v in one.items() if k in ("file", "reason", "image", "images")})
                for one in dataset.listed(name)
            )
            for name in lists
        ],
        "statistics": statistics,
        "inputs": dataset.inputs,
        **{key: manifest[key] for key in ("counts", "labels", "classes")},
    }


@pytest.mark.long
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", [Lines, Linked, Images])
def test_a_series_of_changes(project, small_ranges, monkeypatch, kind, seed):
    monkeypatch.setattr(shards, "PILE", 3)
    chance = random.Random(f"{kind.__name__} {seed}")
    inputs, choices, reused = kind(project, chance), SHARED_CHOICES | kind.choices, 0
    inputs.things = {inputs.new_name(): inputs.make() for _ in range(4 if kind is Lines else 10)}
    settings = {key: chance.choice(values) for key, values in choices.items()}
    for step in range(STEPS):
        if step and chance.random() < 0.25:
            key = chance.choice(sorted(choices))
            settings[key] = chance.choice(choices[key])
        for _ in range(chance.randrange(3)):
            inputs.change()
        shutil.rmtree(project.folder / "in", ignore_errors=True)
        config = (
            inputs.save()
            | settings
            | {"max_rejects": "100%"}
            | ({"num_shards": None} if settings.get("shard_by") else {})
        )
        shutil.rmtree(project.folder / "full", ignore_errors=True)
        if step:  # both start from the same version, whose ids and dtypes are carried on
            shutil.copytree(project.output, project.folder / "full")
        incremental, full = project.build(**config), project.build(**config, output="full", full=True)
        assert contents(incremental) == contents(full), (step, config, incremental.result.reasons)
        assert validate_dataset(project.output).problems == []
        for split in incremental.manifest["splits"].values() if config["num_shards"] else ():
            assert len(split["shards"]) == min(config["num_shards"], split["records"])
        reused += incremental.result.shards["reused"]
    assert reused or seed > 1, "the usual seeds must reach reuse"
