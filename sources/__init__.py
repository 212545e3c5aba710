"""One file or folder a format: bytes in, batches of columns out. `settings/formats.py` has the table of them."""

import importlib
from typing import TYPE_CHECKING

from shardwright.settings.formats import format_of

if TYPE_CHECKING:
    from shardwright.sources.context import ReadContext
    from shardwright.sources.reader import Reader


def reader_class(format_name: str) -> "type[Reader]":
    module, name = format_of(format_name).reader.split(":")
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)


def reader_for(context: "ReadContext") -> "Reader":
    return reader_class(context.settings.source.format)(context)
