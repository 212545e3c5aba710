"""Renames and leaves out classes, and gives each an id that lasts from version to version."""

from collections.abc import Iterator

from shardwright.records import storage
from shardwright.records.errors import ConfigError, nearest, some_of
from shardwright.records.labels import parse_label_map
from shardwright.transforms.job import Job
from shardwright.transforms.settings import SourceSpec
from shardwright.transforms.sources.decoding import read_text


def final_name(name: str, source: SourceSpec) -> str | None:
    """None for a class that is left out. Either of a renamed class's names selects it."""
    renamed = source.rename_classes.get(name, name)
    if name in source.drop_classes or renamed in source.drop_classes:
        return None
    is_kept = source.keep_classes is None or name in source.keep_classes or renamed in source.keep_classes
    return renamed if is_kept else None


def settle_labels(job: Job, found: list[str]) -> tuple[dict[str, int], list[str]]:
    """The label map, and warnings. `found` has the inputs' own names, in the order that new ids follow."""
    source = job.settings.source
    names = list(dict.fromkeys(filter(None, (final_name(name, source) for name in found))))
    published = published_labels(job)
    warnings = list(_unused_options(source, found))
    if job.settings.label_map is not None:
        given = _given_labels(job, names)
        _require_same_ids(given, published, source)
        return given, warnings

    labels, last = dict(published), max(published.values(), default=0)
    labels |= {name: number for number, name in enumerate((n for n in names if n not in published), last + 1)}
    spellings: dict[str, str] = {}
    for name in labels:
        if (other := spellings.setdefault(name.casefold().strip(), name)) != name and name in names:
            warnings.append(
                f"The classes {other!r} and {name!r} have ids of their own. "
                f"If they are one, set `source.rename_classes: {{{name}: {other}}}`."
            )
    return labels, warnings


def published_labels(job: Job) -> dict[str, int]:
    """Every id that the dataset has ever given."""
    ever = (job.previous.labels or {}) | job.previous.retired_labels if job.previous else {}
    return dict(sorted(ever.items(), key=lambda item: item[1]))


def retired_labels(job: Job, labels: dict[str, int]) -> dict[str, int]:
    in_use = set(labels.values())
    return {name: number for name, number in published_labels(job).items() if number not in in_use}


def explain_unknown(name: str, labels: dict[str, int]) -> str:
    if match := nearest(name, labels):
        remedy = f"The nearest is {match!r}: if that is meant, set `source.rename_classes: {{{name}: {match}}}`."
    else:
        remedy = f"Add it to the map ({some_of(labels, 8)}), or to `source.drop_classes`."
    return f"has the class {name!r}, which is not in the label map. {remedy}"


def _unused_options(source: SourceSpec, found: list[str]) -> Iterator[str]:
    known = [*found, *source.rename_classes.values()]
    for key in ("rename_classes", "drop_classes", "keep_classes"):
        for name in getattr(source, key) or ():
            if name not in known:
                hint = f" Did you mean {match!r}?" if (match := nearest(name, known)) else ""
                yield f"`source.{key}` names the class {name!r}, which no input has.{hint}"


def _given_labels(job: Job, names: list[str]) -> dict[str, int]:
    given = job.settings.label_map
    if isinstance(given, str):
        path = storage.resolve(given, job.request.base)
        if not storage.is_file(path):
            raise ConfigError(f"`label_map` is {path}, which is not a file.")
        text = read_text(path)
        is_pbtxt = path.endswith("pbtxt") or "{" in text
        given = (
            parse_label_map(text, given, names) if is_pbtxt else list(filter(None, map(str.strip, text.splitlines())))
        )
    pairs = list(given.items()) if isinstance(given, dict) else [(name, n) for n, name in enumerate(given or (), 1)]
    labels = {name: number for name, number in pairs if number or "background" not in name.lower()}
    if len(dict(pairs)) < len(pairs) or len(set(labels.values())) < len(labels) or min(labels.values(), default=0) < 1:
        raise ConfigError(
            "`label_map` must give each class once, with an id of its own from 1 up (0 is the background), but it has "
            f"{some_of(f'{name}: {number}' for name, number in pairs) or 'no class'}."
        )
    return dict(sorted(labels.items(), key=lambda item: item[1]))


def _require_same_ids(given: dict[str, int], published: dict[str, int], source: SourceSpec) -> None:
    owners = {number: name for name, number in published.items()}
    for name, number in given.items():
        owner = owners.get(number, name)
        if published.get(name, number) != number:
            conflict = f"gives {name!r} the id {number}, but the published version gives it {published[name]}"
        elif name not in (owner, source.rename_classes.get(owner)):
            conflict = f"gives the id {number} to {name!r}, but the published version gives it to {owner!r}"
        else:
            continue
        raise ConfigError(
            f"`label_map` {conflict}. A model trained on that version would misread the new one. "
            "Keep the published ids, or build into another `output`."
        )
