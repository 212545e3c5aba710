"""The Beam transforms, and beside them the plain parsers of input files. Beam is imported when a transform is."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shardwright.transforms.graph.reading import EncodeExamples, ReadSource
    from shardwright.transforms.graph.validating import ValidateDataset
    from shardwright.transforms.graph.writing import WriteDataset, WriteShards

__all__ = ["EncodeExamples", "ReadSource", "ValidateDataset", "WriteDataset", "WriteShards"]
_MODULES = dict(zip(__all__, ("reading", "reading", "validating", "writing", "writing"), strict=True))


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.graph.{_MODULES[name]}"), name)
