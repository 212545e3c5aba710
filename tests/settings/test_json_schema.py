import json

import jsonschema
import pytest
import yaml

from examples import command
from shardwright.pipeline.init.config_text import SCHEMA_FILE
from support import ROOT

SCHEMA = json.loads(SCHEMA_FILE.read_text())
LEAST = {"source": {"format": "csv", "path": "a.csv"}, "output": "out"}


def test_the_file_is_what_the_command_prints():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    assert json.loads(command("schema").stdout) == SCHEMA, f"Run: shardwright schema > {SCHEMA_FILE}"


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.name)
def test_the_examples_fit(path):
    jsonschema.validate(yaml.safe_load(path.read_text()), SCHEMA)


@pytest.mark.parametrize(
    "fault",
    [
        {"shufle": True},
        {"source": {"format": "cvs"}},
        {"features": {"x": "float"}},
        {"features": {"x": {"shape": 3}}},
        {"splits": {"train": 90}},
        {"gates": {"max_count_drop": "ten"}},
    ],
)
def test_a_mistake_does_not(fault):
    jsonschema.validate(LEAST, SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(LEAST | fault, SCHEMA)


def test_a_json_config_may_name_its_schema(project):
    project.jsonl([{"x": 1}])
    assert project.build(**{"$schema": str(SCHEMA_FILE)}).column("x") == [1]
