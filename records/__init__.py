"""The stored dataset: its schema, encodings, manifest, checks and readers. Nothing here imports Beam."""

from typing import TYPE_CHECKING, Any

from shardwright.records.errors import ConfigError, DataError, ShardwrightError

if TYPE_CHECKING:
    from shardwright.records.reading.load import load
    from shardwright.records.reading.sequence import Records

__all__ = ["ConfigError", "DataError", "Records", "ShardwrightError", "load"]


def __getattr__(name: str) -> Any:
    # On first use, so that helper processes can be started before NumPy and Arrow are loaded.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from shardwright.records.reading import load, sequence

    return load.load if name == "load" else sequence.Records
