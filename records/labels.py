"""label_map.pbtxt, as the Object Detection API reads and writes it."""

from collections.abc import Collection

from google.protobuf import text_encoding, text_format

from shardwright.records.errors import ConfigError
from shardwright.records.messages import LabelMap

LABEL_MAP = "label_map.pbtxt"


def format_label_map(labels: dict[str, int]) -> str:
    return "".join(
        f"item {{\n  id: {number}\n  name: '{text_encoding.CEscape(name, as_utf8=True)}'\n}}\n"
        for name, number in labels.items()
    )


def parse_label_map(text: str, shown: str, classes: Collection[str]) -> dict[str, int]:
    """Ids by `name`, or by `display_name` if more of `classes` go by that."""
    try:
        items = text_format.Parse(text, LabelMap(), allow_unknown_field=True).item
    except text_format.ParseError as error:
        raise ConfigError(
            f"{shown} is not a label map: {error}. An entry reads: item {{ id: 1 name: 'cat' }}"
        ) from None
    by_name = {item.name or item.display_name: item.id for item in items}
    by_display_name = {item.display_name or item.name: item.id for item in items}
    labels = max(by_name, by_display_name, key=lambda labels: sum(name in labels for name in classes))
    if len(labels) < len(items):
        raise ConfigError(f"{shown} gives a class twice. Each needs one entry.")
    return labels
