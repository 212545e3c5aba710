"""Names and paths from the data, spelled so that a shell or a config reads them back as they were."""

import math
import os
import shlex
from typing import Any

import yaml

from shardwright.records.errors import printable


class _OneLine(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if printable(data) == data else '"')

    def ignore_aliases(self, data: Any) -> bool:
        return True


_OneLine.add_representer(str, _OneLine.represent_str)


def as_yaml(value: Any) -> str:
    """On one line, whatever it holds."""
    text = yaml.dump(
        [value], Dumper=_OneLine, default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf
    )
    return printable(text.strip()[1:-1])  # between double quotes, YAML has Python's escapes


def as_word(path: str) -> str:
    """One argument of a command, on one line."""
    path = f"./{path}" if path.startswith("-") else path
    if printable(path) == path:
        return shlex.quote(path)
    return "$'" + "".join(one if _is_plain(one) else _as_octal(one) for one in path) + "'"


def _is_plain(character: str) -> bool:
    return printable(character) == character and character not in "\\'"


def _as_octal(character: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in os.fsencode(character))
