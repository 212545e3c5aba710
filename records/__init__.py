"""The stored dataset: its schema, encodings, manifest, checks and readers. Nothing here imports Beam."""

from shardwright.records.errors import ConfigError, DataError, ShardwrightError
from shardwright.records.reading.load import load

__all__ = ["ConfigError", "DataError", "ShardwrightError", "load"]
