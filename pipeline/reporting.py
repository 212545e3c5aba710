"""`report`: checks a dataset or some files, and writes the page anywhere."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from shardwright.inspection.foreign.files import is_dataset
from shardwright.inspection.report.answer import find_answer
from shardwright.inspection.report.facts import Facts
from shardwright.inspection.report.of_dataset import facts_of_dataset, read_notes
from shardwright.inspection.report.of_files import facts_of_files
from shardwright.inspection.report.page import REPORT, render
from shardwright.inspection.validation.dataset import Verdict, open_version
from shardwright.pipeline.validating import inspect_paths, validate_paths
from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError
from shardwright.records.manifest import MANIFEST


@dataclass(frozen=True)
class Reported:
    path: str
    ok: bool
    answer: str
    points: list[str]


def write_report(paths: Sequence[str], output: str, *, decodes_all: bool = False) -> Reported:
    target = _target(output)
    facts = _find_facts(paths, decodes_all)
    storage.write(target, render(facts))
    answer = find_answer(facts)
    return Reported(target, answer.level != "no", answer.headline, [point.text for point in answer.points])


def _target(output: str) -> str:
    target = storage.resolve(output)
    if output.endswith("/") or storage.is_folder(target):
        target = posixpath.join(target, REPORT)
    if storage.is_file(target) and not target.lower().endswith((".html", ".htm")):
        raise ConfigError(f"{target} exists, and is no HTML file. Give --output another name.")
    if storage.is_file(posixpath.join(folder := posixpath.dirname(target), MANIFEST)) and is_dataset(folder):
        raise ConfigError(f"{folder} is a published version, which never changes. Give --output a place outside it.")
    return target


def _find_facts(paths: Sequence[str], decodes_all: bool) -> Facts:
    if len(paths) > 1 or not is_dataset(root := storage.resolve(paths[0])):
        return facts_of_files(inspect_paths(paths, decodes_all=decodes_all))
    if isinstance(opened := open_version(root), Verdict):
        raise DataError(str(opened.problems[0]))
    folder, manifest = opened
    return facts_of_dataset(folder, manifest, read_notes(folder), validate_paths([folder], decodes_all=decodes_all))
