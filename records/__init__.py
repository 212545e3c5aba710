"""The stored dataset: its schema, encodings, manifest, checks and readers. Nothing here imports Beam."""

from typing import TYPE_CHECKING, Any

from shardwright.records.errors import ConfigError, DataError, ShardwrightError

if TYPE_CHECKING:
    from shardwright.records.reading.load import load

__all__ = ["ConfigError", "DataError", "ShardwrightError", "load"]


def __getattr__(name: str) -> Any:
    # On first use, so that helper processes can be started before NumPy and Arrow are loaded.
    if name != "load":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from shardwright.records.reading.load import load

    return load
