"""Chooses among the drafts, and writes the config."""

import math
import posixpath
import re
from collections import Counter
from dataclasses import dataclass

from shardwright.pipeline.starting.annotations import annotation_drafts, image_folder_drafts
from shardwright.pipeline.starting.arrays import array_drafts
from shardwright.pipeline.starting.config_text import write_config
from shardwright.pipeline.starting.drafts import Draft, Listing, splits_of
from shardwright.pipeline.starting.tables import table_drafts, tfrecord_drafts
from shardwright.pipeline.starting.trial import Trial, try_draft
from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError, ShardwrightError, counted, lines_of, some_of
from shardwright.records.quoting import as_word
from shardwright.transforms.sources import reader_class

_FEW_REJECTS = 0.05
_NAMED_WEIGHT = 4  # train.csv comes before an all.csv that is somewhat larger
_ENOUGH_TO_SPLIT, _MOST_TRIED = 20, 8
_FORMATS = "npy, npz, HDF5, Parquet, CSV, JSON Lines, TFRecords, COCO, VOC, YOLO, and images in a folder a class"


@dataclass(frozen=True)
class Started:
    config: str
    format: str
    found: str
    records: int  # that the trial built
    is_sampled: bool
    warnings: list[str]
    unused: list[str]  # the other data below the path


def start_config(path: str, output: str, *, overwrites: bool) -> Started:
    target = storage.resolve(output)
    if storage.is_folder(target):
        raise ConfigError(f"--output is {target}, which is a folder. Give the config's own name.")
    _require_free(target, overwrites)
    listing = Listing.of(path, posixpath.dirname(target))
    name = _name_of(listing)
    candidates = _find_candidates(listing)
    trial, failures = _choose(candidates, listing, name)
    draft, taken = _finish(trial), set(trial.draft.files)
    unused = [
        _describe(ways[0], listing) + (f", which does not build: {failures[at]}" if at in failures else "")
        for at, ways in enumerate(candidates)
        if not taken.issuperset(ways[0].files) and ways[0].files[0] not in taken
    ]
    found = _describe(draft, listing)
    _require_free(target, overwrites)
    storage.write(target, write_config(draft, found, name, trial.manifest).encode())
    classes = [f"The classes: {some_of(labels)}"] if (labels := trial.manifest.labels) else []
    warnings = [*classes, *draft.remarks.values(), *trial.result.warnings]
    return Started(
        target, draft.source["format"], found, trial.manifest.counts.written, trial.result.is_trial, warnings, unused
    )


def describe_start(started: Started, output: str) -> list[str]:
    built = counted(started.records, "record")
    lines = [
        f"Found {started.found}.",
        f"A trial built {'a sample of' if started.is_sampled else 'all of it:'} {built}.",
    ]
    lines += (f"Note: {warning}" for warning in started.warnings)
    if started.unused:
        lines += ["Not in this config. To build one of these, give its file or folder to init:"]
        lines += (f"  {one}" for one in started.unused[:_MOST_TRIED])
        lines += [f"  and {len(started.unused) - _MOST_TRIED:,} more"] * (len(started.unused) > _MOST_TRIED)
    return [*lines, f"Wrote {output}. Next: shardwright build {as_word(output)}"]


def _require_free(target: str, overwrites: bool) -> None:
    if storage.is_file(target) and not overwrites:
        raise ConfigError(f"{target} exists. Give --output another name, or --force to replace it.")


def _find_candidates(listing: Listing) -> list[list[Draft]]:
    """Each set of data with the ways to read it, the likeliest first."""
    annotated = list(annotation_drafts(listing))
    taken = {file for ways in annotated for file in ways[0].files}
    plain = [ways for ways in (*table_drafts(listing), *array_drafts(listing)) if taken.isdisjoint(ways[0].files)]
    taken |= {file for ways in plain for file in ways[0].files}
    taken.update(listing.images)
    plain += tfrecord_drafts(listing, [file for file in listing.files if file not in taken])
    plain += () if annotated else image_folder_drafts(listing)
    if not (annotated or plain):
        raise DataError(_nothing_known(listing))
    return annotated + sorted(
        plain, key=lambda ways: -ways[0].size * (_NAMED_WEIGHT if splits_of(ways[0].files[:1]) else 1)
    )


def _choose(candidates: list[list[Draft]], listing: Listing, name: str) -> tuple[Trial, dict[int, str]]:
    """The first candidate that builds, and why those before it do not. A side file never stands in for the data."""
    errors: dict[int, list[str]] = {}
    first = candidates[0][0]
    for at, ways in enumerate(candidates[:_MOST_TRIED]):
        if ways[0].has_boxes != first.has_boxes or (not first.has_boxes and ways[0].size < first.size / 10):
            break
        trials = list[Trial]()
        for draft in ways:
            if trials and draft.source.get("images") is False:
                break
            try:
                trials.append(try_draft(draft, listing))
            except ShardwrightError as error:
                errors.setdefault(at, lines_of(error))
            if trials and trials[-1].rejected_share <= _FEW_REJECTS:
                break
        if trials:
            failures = {number: lines[0] for number, lines in errors.items() if number != at}
            return min(trials, key=lambda trial: trial.rejected_share), failures
    found = _describe(first, listing)
    config = write_config(first, found, name, None).splitlines()
    raise DataError(f"Found {found}, but it does not build.", *errors[0], "", "The config that was tried:", "", *config)


def _finish(trial: Trial) -> Draft:
    draft, result = trial.draft, trial.result
    if (
        "splits" not in draft.settings
        and list(result.records) == ["train"]
        and result.records["train"] >= _ENOUGH_TO_SPLIT
    ):
        draft = draft.setting(
            "splits", {"train": 0.9, "validation": 0.1}, "The data gives no splits, so a tenth is held out."
        )
    has_encoding = "encoding" in reader_class(draft.source["format"]).options
    if has_encoding and "UTF-8" in trial.first_reject:  # such records are sound, and must not be left out
        remark = (
            f"The build stops until `encoding` is added here, such as cp1252. The first fault: {trial.first_reject}"
        )
        draft = draft.but({"format": remark})
    elif result.rejected:
        allowed = f"{min(100, math.ceil(200 * trial.rejected_share))}%" if result.is_trial else result.rejected
        faulty = f"{result.rejected:,} of {counted(trial.manifest.counts.read, 'record')}"
        remark = f"The trial rejected {faulty}, and a build lists them. The first is in {trial.first_reject}"
        draft = draft.setting("max_rejects", allowed, remark)
    return draft


def _describe(draft: Draft, listing: Listing) -> str:
    more = f" and {counted(len(draft.files) - 1, 'more file')}" * (len(draft.files) > 1)
    return f"{draft.kind} in {listing.spell(draft.files[0])}{more}"


def _name_of(listing: Listing) -> str:
    is_one = len(listing.files) == 1 and not listing.is_whole
    name = posixpath.basename(listing.files[0]).partition(".")[0] if is_one else posixpath.basename(listing.root)
    return re.sub(r"[^\w-]+", "_", name).strip("_-") or "dataset"


def _nothing_known(listing: Listing) -> str:
    if listing.images:
        return (
            f"{listing.root} has {counted(len(listing.images), 'image')}, but their labels are missing. Put COCO, VOC, "
            "YOLO or CSV annotations beside them, or move them into a folder for each class."
        )
    suffixes = Counter(posixpath.splitext(file)[1] or "with no extension" for file in listing.files)
    held = some_of((f"{count:,} {suffix}" for suffix, count in suffixes.most_common()), 6)
    return (
        f"No file in {listing.root} is of a known format. Its files: {held}. Shardwright reads {_FORMATS}. "
        "Unpack any archive first. For other formats, use `format: python` with a function of your own."
    )
