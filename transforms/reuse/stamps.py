"""A stamp is a hash of all that decides some records: an input, an image with its annotation, or a row with its files.

Each stored record has its stamp beside it. It stays in the next version if, and only if, that stamp comes up again.
"""

import json
import marshal
from typing import Any

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from shardwright.records.manifest import InputFile
from shardwright.transforms.columns.texts import canonical
from shardwright.transforms.job import Job
from shardwright.transforms.settings import Settings, SplitByColumn
from shardwright.transforms.sources.listing import Input

# Raise this with any change by which the same input and config give other records.
ENCODER_VERSION = 1
# Keys that change no record. What `path` and `last` choose shows in the stamps themselves.
_BESIDE_THE_RECORDS = {"name", "output", "num_shards", "max_rejects", "gates", "last"}


def find_recipes(settings: Settings, own_files: list[InputFile]) -> tuple[str, ...]:
    """For each source, a hash of the config and the code that its records are made by."""
    code = sorted((file.path, file.fingerprint) for file in own_files)
    recipes = []
    for number in range(len(settings.sources)):
        own = settings.for_source(number)
        shared = own.model_dump(mode="json", exclude_defaults=True, exclude={*_BESIDE_THE_RECORDS, "sources"})
        source = own.source.model_dump(mode="json", exclude_defaults=True, exclude={"path", "last"})
        recipes.append(xxh3_64_hexdigest(json.dumps([ENCODER_VERSION, number, shared, source, code]).encode()))
    return tuple(recipes)


def stamp_of(*plain_values: Any) -> int:
    try:
        return xxh3_64_intdigest(marshal.dumps(plain_values, 2))  # later formats depend on which objects are shared
    except ValueError:
        return xxh3_64_intdigest(ascii(plain_values).encode())


def stamp_input(file: Input, job: Job) -> int:
    """`job` is as the input's source sees it."""
    contents = file.fingerprint, [(name, column.name) for name, column in file.columns]
    return stamp_of(circumstances(file.fields, job), file.name, file.key, file.split, contents, file.basis)


def circumstances(fields: tuple[tuple[str, str], ...], job: Job) -> tuple[Any, ...]:
    """The recipe, and what the other inputs have decided for one whose path gives these fields."""
    scouting, given, rule = job.scouting, dict(fields), job.settings.splits
    newest = [
        (name, canonical(given[name]) in values if name in given else sorted(values))
        for (source, name), values in sorted(scouting.newest.items())
        if source == job.source_number
    ]
    column = job.settings.column_of(rule.column) if isinstance(rule, SplitByColumn) else None
    held_out = scouting.held_out.get(canonical(given[column])) if column in given else sorted(scouting.held_out.items())
    cells = sorted(scouting.cell_dtypes.get(job.source_number, {}).items())
    return job.recipes[job.source_number], fields, newest, held_out, cells
