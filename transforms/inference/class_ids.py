"""Gives classes ids that never change between versions."""

import unicodedata
from collections.abc import Iterable, Mapping

from shardwright.records.errors import ConfigError, nearest, some_of


def extend_ids(published: Mapping[str, int], names: Iterable[str]) -> dict[str, int]:
    """New classes go at the end. Ids start at 1, which leaves 0 for the background and for padding."""
    new = dict.fromkeys(name for name in names if name not in published)
    return {**published, **{name: n for n, name in enumerate(new, max(published.values(), default=0) + 1)}}


def require_same_ids(
    key: str, given: Mapping[str, int], published: Mapping[str, int], renames: Mapping[str, str]
) -> None:
    owners = {number: name for name, number in published.items()}
    for name, number in given.items():
        owner = owners.get(number, name)
        if published.get(name, number) != number:
            conflict = f"gives {name!r} the id {number}, but the published version gives it {published[name]}"
        elif name not in (owner, renames.get(owner)):
            conflict = f"gives the id {number} to {name!r}, but the published version gives it to {owner!r}"
        else:
            continue
        raise ConfigError(
            f"`{key}` {conflict}. A model trained on that version would misread the new one. "
            "Keep the published ids, or build into another `output`."
        )


def near_duplicates(ids: Mapping[str, int], in_use: Iterable[str]) -> list[str]:
    """Warnings about classes that are spelled almost alike."""
    spellings: dict[str, str] = {}
    used = set(in_use)
    return [
        f"The classes {other!r} and {name!r} have ids of their own. "
        f"If they are one, set `source.rename_classes: {{{name}: {other}}}`."
        for name in ids
        if (other := spellings.setdefault(_folded(name), name)) != name and name in used
    ]


def _folded(name: str) -> str:
    """Other signs are kept, since A+ and A- are two classes."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split()).removesuffix(".")


def explain_unknown(name: str, ids: Mapping[str, int]) -> str:
    if match := nearest(name, ids):
        remedy = f"The nearest is {match!r}: if that is meant, set `source.rename_classes: {{{name}: {match}}}`."
    else:
        remedy = f"Add it to the map ({some_of(ids, 8)}), or leave it out."
    return f"has the class {name!r}, which is not in the label map. {remedy}"
