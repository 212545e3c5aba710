"""The `preprocess` of scans.yaml."""

from collections.abc import Iterator
from typing import Any


def cut(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for start in range(0, len(record["volume"]), 2):
        yield record | {name: record[name][start : start + 2] for name in ("volume", "mask")}
