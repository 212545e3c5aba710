"""Scratch files can be written by whoever can write to their folder, so none of them is unpickled."""

import pickle
from datetime import date
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from examples import command
from shardwright.pipeline import write
from shardwright.records import DataError, storage
from support import Dataset

CODE = """
def describe(record):
    return {"types": " ".join(type(value).__name__ for value in record.values()), "half": record["x"] / 2}
"""


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickle_in_place_of_spooled_batches_is_not_run(project, monkeypatch):
    sound, forged = storage.open_file, []

    def open_forged(path, **options):
        if path.endswith(".batches"):
            storage.write(path, pickle.dumps(Trap(project.path("ran"))))
            forged.append(path)
        return sound(path, **options)

    monkeypatch.setattr(storage, "open_file", open_forged)
    with pytest.raises(DataError, match=r"\.batches is damaged"):
        write([{"x": 1}], project.output)
    assert forged and not project.path("ran").exists()


def test_a_pickle_in_place_of_a_runners_verdicts_is_not_run(project, monkeypatch):
    project.jsonl([{"x": 1}])
    folder, sound = project.build().folder, storage.write
    monkeypatch.setattr(storage, "write", lambda path, content: sound(path, pickle.dumps([Trap(project.path("ran"))])))
    ran = command("validate", folder, "--runner=DirectRunner")
    assert not project.path("ran").exists() and ran.exit_code == 1 and "is damaged" in ran.stderr


def test_preprocess_gets_the_types_that_were_written(project, monkeypatch):
    project.write("spooled.py", CODE)
    monkeypatch.chdir(project.folder)
    record = {"x": np.float16(3), "day": date(2024, 1, 2), "price": Decimal("1.5"), "tags": {"a"}, "huge": 10**30}
    dataset = Dataset(write([record], project.output, preprocess="spooled:describe"))
    assert dataset.column("types") == [b"float16 date Decimal set int"] and dataset.kind("half") == ("float16", [])
    with pytest.raises(DataError, match=r"row 1: 'share' cannot be handed to `preprocess`.* type Fraction"):
        write([record, record | {"share": Fraction(1, 3)}], project.output, preprocess="spooled:describe")
