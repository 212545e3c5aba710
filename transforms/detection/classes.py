"""Renames and leaves out classes, and gives each an id that lasts from version to version."""

from collections.abc import Iterator

from shardwright.records import storage
from shardwright.records.errors import ConfigError, nearest, some_of
from shardwright.records.labels import parse_label_map
from shardwright.records.names import composed, encodable
from shardwright.transforms.config.source_spec import SourceSpec
from shardwright.transforms.flow.own_files import here
from shardwright.transforms.inference.class_ids import extend_ids, near_duplicates, require_same_ids
from shardwright.transforms.job import Job
from shardwright.transforms.sources.decoding import read_text


def final_name(name: str, source: SourceSpec) -> str | None:
    """None for a class that is left out. Either of a renamed class's names selects it."""
    name = name if name in source.rename_classes else encodable(composed(name))
    renamed = source.rename_classes.get(name, name)
    if name in source.drop_classes or renamed in source.drop_classes:
        return None
    is_kept = source.keep_classes is None or name in source.keep_classes or renamed in source.keep_classes
    return renamed if is_kept else None


def settle_labels(job: Job, names: list[str], given_names: set[tuple[int, str]]) -> tuple[dict[str, int], list[str]]:
    """The label map, and warnings. `names` are the final ones, in the order that new ids follow."""
    published, sources = published_labels(job), job.settings.sources
    own = ([name for number, name in given_names if number == at] for at in range(len(sources)))
    warnings = [
        warning for source, found in zip(sources, own, strict=True) for warning in _unused_options(source, found)
    ]
    if job.settings.label_map is None:
        labels = extend_ids(published, names)
        return labels, warnings + near_duplicates(labels, names)
    given = _given_labels(job, names)
    renames = {old: new for source in sources for old, new in source.rename_classes.items()}
    require_same_ids("label_map", given, published, renames)
    return given, warnings


def published_labels(job: Job) -> dict[str, int]:
    """Every id that the dataset has ever given."""
    ever = (job.previous.labels or {}) | job.previous.retired_labels if job.previous else {}
    return dict(sorted(ever.items(), key=lambda item: item[1]))


def retired_labels(job: Job, labels: dict[str, int]) -> dict[str, int]:
    in_use = set(labels.values())
    return {name: number for name, number in published_labels(job).items() if number not in in_use}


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
        path = here(job.request, given)
        if not storage.is_file(path):
            raise ConfigError(f"`label_map` is {path}, which is not a file.")
        text = read_text(path, job.settings.source.encoding)
        is_pbtxt = path.endswith("pbtxt") or "{" in text
        given = (
            parse_label_map(text, given, names) if is_pbtxt else list(filter(None, map(str.strip, text.splitlines())))
        )
    pairs = list(given.items()) if isinstance(given, dict) else [(name, n) for n, name in enumerate(given or (), 1)]
    labels = {composed(name): number for name, number in pairs if number or "background" not in name.lower()}
    if len(dict(pairs)) < len(pairs) or len(set(labels.values())) < len(labels) or min(labels.values(), default=0) < 1:
        raise ConfigError(
            "`label_map` must give each class once, with an id of its own from 1 up (0 is the background), but it has "
            f"{some_of(f'{name}: {number}' for name, number in pairs) or 'no class'}."
        )
    return dict(sorted(labels.items(), key=lambda item: item[1]))
