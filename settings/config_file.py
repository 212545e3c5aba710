"""Reads a config, and says where in the file it is wrong."""

import json
from collections.abc import Sequence
from typing import Any

import yaml

from shardwright.records import storage
from shardwright.records.errors import ConfigError
from shardwright.settings.checking import Location, check_config
from shardwright.settings.dataset import Settings
from shardwright.settings.feature_spec import FeatureSpec
from shardwright.settings.spellings import codec_of
from shardwright.settings.yaml_faults import explain_fault, require_modest


def read_config(path: str, overrides: Sequence[str] = ()) -> Settings:
    """`overrides` are KEY=VALUE, with dots between nested keys."""
    fields, places = _read(path, "config", "with at least `source` and `output`")
    fields.pop("$schema", None)  # by which an editor finds the schema of a JSON file
    for override in overrides:
        location = _override(fields, override)
        places = {known: place for known, place in places.items() if known[: len(location)] != location}
        places[location] = f"--set {override}"
    return check_config(fields, {(): path} | places)


def read_features(path: str) -> dict[str, FeatureSpec]:
    """Those of a config, or of a file that has them alone, under `features` or not."""
    fields, places = _read(path, "schema", "with a `features:` block")
    block = fields.get("features")
    if "features" not in fields and {"source", "output"} <= fields.keys():
        raise ConfigError(f"{path} has no `features` to check against. `shardwright inspect --schema` prints some.")
    if "features" not in fields or not isinstance(block, dict | None) or isinstance((block or {}).get("dtype"), str):
        block, places = fields, {("features", *location): place for location, place in places.items()}
    stand_in = {"features": block or {}, "source": {"format": "tfrecord", "path": "-"}, "output": "-"}
    return check_config(stand_in, {(): path} | places).features or {}


def _read(path: str, kind: str, wanted: str) -> tuple[dict[str, Any], dict[Location, str]]:
    """The fields, and where each is."""
    if not storage.is_file(path):
        raise ConfigError(f"There is no {kind} file at {path}.")
    try:
        text = (content := storage.read(path)).decode(codec_of(content, None))
        if "\0" in text[:4]:  # UTF-16 with no mark, which passes for UTF-8
            raise UnicodeError
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Give a YAML or JSON {kind}, saved as UTF-8.") from None
    fields, lines = _parse(text, path)
    if not isinstance(fields, dict):
        raise ConfigError(f"{path} must hold keys and values, {wanted}.")
    return fields, {location: f"{path}, line {line}" for location, line in lines.items()}


def _parse(text: str, path: str) -> tuple[Any, dict[Location, int]]:
    """The config's fields, and the line of each key."""
    try:
        from_json = json.loads(text)
    except (ValueError, RecursionError):
        from_json = None
    lines: dict[Location, int] = {}
    try:
        loader = yaml.SafeLoader(text if from_json is None else text.replace("\t", " "))  # YAML forbids JSON's tabs
        root = loader.get_single_node()
        if root is None:
            return None, lines
        require_modest(root)
        _note_lines(root, (), lines, path, set())
        return loader.construct_document(root) if from_json is None else from_json, lines
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise ConfigError(explain_fault(path, text, error)) from None


def _note_lines(node: yaml.Node, location: Location, lines: dict[Location, int], path: str, seen: set[int]) -> None:
    if id(node) in seen:  # an alias
        return
    seen.add(id(node))
    if node.tag == "tag:yaml.org,2002:timestamp":
        node.tag = "tag:yaml.org,2002:str"
    if isinstance(node, yaml.SequenceNode):
        for number, item in enumerate(node.value):
            _note_lines(item, (*location, number), lines, path, seen)
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.tag.endswith(":merge"):
                continue
            key.tag = "tag:yaml.org,2002:str"  # a feature named `no` or `2020` keeps its name
            inner, line = (*location, key.value), key.start_mark.line + 1
            if inner in lines:
                raise ConfigError(f"{path}, line {line}: `{key.value}` is given twice, first on line {lines[inner]}.")
            lines[inner] = line
            _note_lines(value, inner, lines, path, seen)


def _override(fields: dict[str, Any], override: str) -> Location:
    key, equals, text = override.partition("=")
    if not equals or not key:
        raise ConfigError(f"--set takes KEY=VALUE, such as --set source.path=data/, not {override!r}.")
    try:
        value = _parse(text, "--set")[0]
    except ConfigError:
        value = text  # such as *.jsonl
    *parents, last = key.split(".")
    section: Any = fields
    for parent in parents:
        if isinstance(section, dict):
            section[parent] = section[parent] if isinstance(section.get(parent), dict | list) else {}
            section = section[parent]
        else:
            is_position = isinstance(section, list) and parent.isdecimal() and int(parent) < len(section)
            section = section[int(parent)] if is_position else None
    if not isinstance(section, dict):
        raise ConfigError(f"--set {key}: after a list's key comes a position in it, such as source.0.path.")
    section[last] = value
    return (*parents, last)
