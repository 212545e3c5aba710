"""`validate` and `inspect`: which checks some paths get, and where they run."""

import contextlib
import posixpath
from collections.abc import Sequence
from dataclasses import replace

from shardwright.inspection.foreign.examining import Examination, Forms, examine
from shardwright.inspection.foreign.files import find_files, is_dataset
from shardwright.inspection.foreign.forms import Form, declare
from shardwright.inspection.validation.coverage import find_undecoded
from shardwright.inspection.validation.dataset import Spreader, Verdict, in_threads, validate_dataset
from shardwright.inspection.wire.table import BYTES
from shardwright.records import storage
from shardwright.records.dtypes import DTYPES
from shardwright.records.errors import ConfigError, DataError, counted, suggest
from shardwright.records.manifest import MANIFEST, read_manifest
from shardwright.records.reading.problems import Problem


def validate_paths(
    paths: Sequence[str], schema: str | None = None, flags: Sequence[str] = (), *, decodes_all: bool = False
) -> Verdict:
    """A dataset is held to its manifest, and any other files to one another. `schema` adds to either."""
    with _spreader(paths, flags) as spread:
        root, assumptions = storage.resolve(paths[0]), []
        if schema is not None:
            from shardwright.settings.config_file import read_features

            assumptions = [spec.assumption(name) for name, spec in read_features(storage.resolve(schema)).items()]

        def overrule(forms: Forms) -> Forms:
            declared = {one.key: declare(one, forms.get(one.key, Form(one.key))) for one in assumptions}
            return declared | {key: form for key, form in forms.items() if key not in declared}

        if len(paths) == 1 and is_dataset(root):
            verdict = validate_dataset(root, spread)
            if not (verdict.ok and (assumptions or decodes_all)):
                return verdict
            examination = examine(find_files([verdict.path]), overrule, decodes_all=decodes_all, spread=spread)
            return _with_findings(verdict, examination)
        verdict = examine(find_files(paths), overrule, decodes_all=decodes_all, spread=spread).verdict
    if all(storage.is_folder(posixpath.join(root, name)) for name in ("index", "digests", "origins")):
        message = "this is a version of a dataset, but its manifest is missing."
        verdict.problems.append(Problem.of_file(MANIFEST, message))
    return verdict


def _with_findings(verdict: Verdict, examination: Examination) -> Verdict:
    """Those of a second reading of a sound dataset, which may have decoded all the images of some features."""
    images, undecoded = examination.census.images, find_undecoded(verdict.path, read_manifest(verdict.path))
    decoded = {key: images[key, True] for key in undecoded if images[key, True] and not images[key, False]}
    return replace(
        verdict,
        problems=examination.verdict.problems,
        checked=verdict.checked + "".join(f" Every image in {key} was decoded." for key in decoded),
        unchecked=[one for one in verdict.unchecked if one not in map(undecoded.get, decoded)],
    )


def inspect_paths(paths: Sequence[str], dtypes: Sequence[str] = (), *, decodes_all: bool = False) -> Examination:
    """`dtypes` are NAME=DTYPE, for features that are raw bytes."""
    given = {name: dtype for name, _, dtype in (one.rpartition("=") for one in dtypes)}
    numeric = [name for name, facts in DTYPES.items() if not facts.is_text]
    for name, dtype in given.items():
        if not name or dtype not in numeric:
            hint = suggest(dtype, numeric) if name else ""
            raise ConfigError(f"--dtype takes NAME=DTYPE, such as image=uint8. {hint}")

    def overrule(forms: Forms) -> Forms:
        return forms | {name: forms[name].as_raw(dtype) for name, dtype in given.items() if _is_bytes(forms.get(name))}

    examination = examine(find_files(paths), overrule, describes=True, decodes_all=decodes_all)
    for name in given:
        if not _is_bytes(examination.forms.get(name)):
            raw = [key for key, form in examination.forms.items() if _is_bytes(form)]
            raise ConfigError(f"--dtype is for raw bytes, and {name!r} is no such feature. {suggest(name, raw)}")
    verdict = examination.verdict
    if not verdict.records and examination.census.damage:
        raise DataError(
            f"No record can be read, in {counted(len(examination.files.paths), 'file')}. {verdict.problems[0]}"
        )
    return examination


def split_words(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The paths, and Beam's flags. A word after a flag with no `=` is that flag's value, unless no other is a path."""
    is_flag = [word.startswith("-") for word in words]
    is_value = [at > 0 and is_flag[at - 1] and "=" not in words[at - 1] for at in range(len(words))]
    paths = [at for at in range(len(words)) if not (is_flag[at] or is_value[at])]
    paths = paths or [at for at in range(len(words)) if not is_flag[at]][-1:]
    if not paths:
        raise ConfigError("Give a PATH: a dataset, or a file, a folder or a glob of TFRecords.")
    return [words[at] for at in paths], [word for at, word in enumerate(words) if at not in paths]


def _is_bytes(form: Form | None) -> bool:
    return form is not None and form.kind == BYTES and form.encoding != "tensor"


def _spreader(paths: Sequence[str], flags: Sequence[str]) -> contextlib.AbstractContextManager[Spreader]:
    if not flags:
        return contextlib.nullcontext(in_threads)
    from shardwright.pipeline.spreading import on_runner

    return on_runner([storage.resolve(path) for path in paths], flags)
