"""Columns that a file's path gives: `{name}` in the config's path, and Hive's `name=value` folders."""

import re
import urllib.parse

from shardwright.records.names import composed, encodable

Fields = tuple[tuple[str, str], ...]

FIELD = re.compile(r"\{([^\W\d]\w*)\}")
_HIVE_FOLDER = re.compile(r"([^=]+)=(.*)")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_TOKEN = re.compile(r"(\{[^\W\d]\w*\}|\*\*/?|\*|\?|\[[^/\]]+\])")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*?"}


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Matches a path from the folder that `pattern` starts in, which may go on below what the pattern names."""
    pieces, seen = [], set()
    for is_token, piece in enumerate(_TOKEN.split(composed(pattern))):
        if not is_token % 2:
            pieces.append(re.escape(piece))
        elif field := FIELD.fullmatch(piece):
            pieces.append(f"(?P={field[1]})" if field[1] in seen else f"(?P<{field[1]}>[^/]+?)")
            seen.add(field[1])
        else:
            pieces.append(_WILDCARDS.get(piece, f"(?:[^/]|{re.escape(piece)})"))
    return re.compile(re.sub(r"\\\.[A-Za-z0-9]+\Z", r"(?i:\g<0>)", "".join(pieces)) + "(?:/.*)?")


def fields_of(key: str, pattern: re.Pattern[str] | None) -> Fields | None:
    """None if the path does not fit the pattern's fields."""
    key = composed(key)
    match = pattern.fullmatch(key) if pattern else None
    if pattern and match is None:
        return None
    fields = match.groupdict() if match else {}
    for hive in filter(None, map(_HIVE_FOLDER.fullmatch, key.split("/")[:-1] if "=" in key else ())):
        name, value = (urllib.parse.unquote(text, errors="surrogateescape") for text in hive.groups())
        if fields.get(name, hive[2]) == hive[2]:
            fields[name] = value
    return tuple((encodable(name), encodable(value)) for name, value in fields.items() if value and value != _HIVE_NULL)
