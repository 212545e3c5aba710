"""Splits that the names of files and folders give, such as train-00000.parquet, valid/a.csv and split=test."""

import os
import re

from shardwright.records.errors import some_of
from shardwright.records.names import SPLITS, USUAL_SPLIT_WORD
from shardwright.transforms.config.settings import TRAIN, Settings, SplitByColumn
from shardwright.transforms.sources.accounting import Account
from shardwright.transforms.sources.folders import is_description
from shardwright.transforms.sources.listing import Input

_WORD = re.compile(rf"(?<![a-z])({SPLITS}|evaluation)(?:data|set)?(?![a-z])")
_CAMEL_HUMP = re.compile(r"(?=[TV])(?<=[a-z])(?=Train|Val|Test)")
# Only a number or an extension follows the word: x_test.csv and test-0-of-2, but not test_results.csv.
_PLAIN = re.compile(rf"{USUAL_SPLIT_WORD.pattern}([-_ ](data|set|split))?[-_ \d]*(of-|[./]|\Z)")
_USUAL_NAMES = {"training": TRAIN, "testing": "test"}


def named_splits(files: list[Input], settings: Settings, account: Account) -> list[Input]:
    """The files, each with its split if their names give more than one. Only some of them having one is refused."""
    if settings.source.ignore_splits or any(file.split for file in files) or _is_left_to_column(files, settings):
        return files
    filled = [file for file in files if file.size or settings.has_images]  # an empty file has no say
    words = _splits_of(filled, settings)
    if not (found := set(filter(None, words))):
        return files
    for file in (file for file, word in zip(filled, words, strict=True) if not word):
        if is_description(file.path):
            account.leave_out("file that is no input", file.name)
            continue
        account.refuse(
            file.name,
            file.name,
            f"its name gives no split, but those of other files give {some_of(sorted(found))}. Give the files of each "
            "split, as in `source.path: {train: ..., test: ...}`, or mix all with `source.ignore_splits: true`.",
        )
    return [file._replace(split=word) for file, word in zip(filled, words, strict=True) if word]


def _splits_of(files: list[Input], settings: Settings) -> list[str | None]:
    """The word of each, or nothing at all if the words are no splits."""
    names = _own_parts([file.path for file in files])
    if not re.search("train|val|test|dev", "/".join(names)):  # which spares a great many files the rest
        return []
    words = [_word_in(name, settings.has_images) for name in names]
    are_records = settings.source.records == "files" or settings.source.format in ("voc", "yolo")
    if are_records and not all(words):  # among which test.jpg and train_07.jpg are only names
        words = [_word_in(name.rpartition("/")[0], settings.has_images) for name in names]
    kinds = {word[:3] for word in words if word}  # val and validation are one
    if len(kinds) > 1 and ("tra" in kinds or all(words)):
        return words
    if all(words) or (are_records and kinds == {"tra"}):  # which may be a class, beside car
        return []
    # One word is weak evidence: test_results.csv, env=dev and the class `valid` are no splits.
    entries = zip(files, names, words, strict=True)
    is_plain = any(word and _PLAIN.search(name) and not _is_field(word, file) for file, name, word in entries)
    return words if is_plain else []


def _own_parts(paths: list[str]) -> list[str]:
    """In lower case, and without the words that all start with, as in test_run/train.csv and test_run/val.csv."""
    shared = len(re.sub(r"[A-Za-z]*\Z", "", os.path.commonprefix(paths)))  # noqa: RUF071
    return _CAMEL_HUMP.sub("_", "\0".join(path[shared:] for path in paths)).lower().split("\0")


def _word_in(name: str, has_images: bool) -> str | None:
    """That of the outermost folder or file that has one. train_test_split has none."""
    pattern = USUAL_SPLIT_WORD if has_images else _WORD
    for part in name.split("/") if pattern.search(name) else ():
        if len(words := set(pattern.findall(part))) == 1:
            word = words.pop()
            return word if has_images else _USUAL_NAMES.get(word, word)
    return None


def _is_field(word: str, file: Input) -> bool:
    return any(value.lower() == word for _, value in file.fields)


def _is_left_to_column(files: list[Input], settings: Settings) -> bool:
    """Whether `splits.column` names every record's split, or goes by the very words of the paths."""
    if not isinstance(rule := settings.splits, SplitByColumn):
        return False
    column = settings.column_of(rule.column)
    values = {dict(file.fields).get(column, "").lower() for file in files}
    return not (rule.last or rule.values) or any(map(_WORD.search, values))
