"""TFRecord files of Examples or SequenceExamples, from any writer."""

import contextlib
import io
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import astuple, replace
from typing import NamedTuple

import numpy as np

from shardwright.records import storage
from shardwright.records.dtypes import DTYPES, dtypes_of_size
from shardwright.records.errors import ConfigError, DataError, shown, some_of
from shardwright.records.foreign import contents
from shardwright.records.foreign.examining import Forms, find_forms
from shardwright.records.foreign.files import Files, check_numbering, choose_tfrecords, manifest_of
from shardwright.records.foreign.forms import Assumption, Form, likely_encoding
from shardwright.records.foreign.salvage import Loss, find_compression, salvage
from shardwright.records.foreign.scalars import is_picture
from shardwright.records.foreign.table import UNSET, read_table
from shardwright.records.validation.frames import FOOTER_BYTES, FramingError, read_frames
from shardwright.transforms.columns.batch import BATCH_BYTES, BATCH_RECORDS, Batch, Fault
from shardwright.transforms.columns.from_examples import add_examples
from shardwright.transforms.reuse.stamps import stamp_of
from shardwright.transforms.sources.changing import changed_error
from shardwright.transforms.sources.listing import Input, find_files
from shardwright.transforms.sources.reader import Range, Reader

_SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|test|eval|dev)(ing|id|idation)?(?![a-z])")


class Stretch(NamedTuple):
    """Whole records, with no compression."""

    path: str
    start: int
    fault: Fault | None = None  # of its one record, which is then not read


class TFRecordReader(Reader):
    suffixes = ("",)
    options = ("rename_classes", "ignore_splits")

    def find_inputs(self) -> list[Input]:
        """Each has for its detail the forms, which are inferred once, from a sample of all."""
        inputs = [file for split, pattern in self.paths for file in self._find(pattern, split)]
        inputs = list({(file.split, file.path): file for file in inputs}.values())
        forms = self._settle_forms(find_forms([file.path for file in inputs]))
        words = {match[1] for file in inputs if (match := _SPLIT_WORD.search(file.key.lower()))}
        if len(words) > 1 and not any(file.split for file in inputs) and not self.source.ignore_splits:
            self.warnings.append(
                f"The files are named {some_of(sorted(words))}, but are read as one set. To keep them apart, give "
                "`source.path` as {train: ..., test: ...}. If they are meant to be mixed, set `source.ignore_splits`."
            )
        basis = stamp_of([astuple(form) for form in forms.values()])
        return [file._replace(detail=forms, basis=basis) for file in inputs]

    def cut(self, file: Input) -> Iterator[Range]:
        """A compressed file can be read only from its start, so its ranges are kept unpacked."""
        compression = find_compression(file.path)
        with contextlib.closing(salvage(file.path, compression, self.record_limit)) as parts:  # type: ignore[type-var]
            for part in parts:
                if isinstance(part, Loss):
                    yield Range(file, part.record, 1, 0, file.split, Stretch("", 0, self._fault_of(part, file)))
                    continue
                start = 0
                while start < len(part.ends):
                    first_byte = part.offset(start) - part.first_byte
                    end = int(part.ends.searchsorted(first_byte + BATCH_BYTES))
                    end = min(max(end, start + 1), start + BATCH_RECORDS)
                    size = int(part.ends[end - 1]) + FOOTER_BYTES - first_byte
                    stretch = Stretch(file.path, part.offset(start))
                    if compression != "none":
                        stretch = Stretch(self.scratch_for(file, str(stretch.start)), 0)
                        storage.write(stretch.path, bytes(part.content[first_byte : first_byte + size]))
                    yield Range(file, part.first_record + start, end - start, size, file.split, stretch)
                    start = end

    def read(self, piece: Range) -> Iterator[Batch]:
        origin, (path, start, fault) = piece.input.origin("row"), piece.detail
        if fault:
            yield replace(Batch.of(origin, np.array([piece.first_row]), piece.split), faults=[fault])
            return
        try:
            for frames in read_frames(io.BytesIO(storage.read(path, start, piece.size)), "none", np.zeros(0, int)):
                if not frames.is_intact.all():
                    raise changed_error(piece.input.name)
                rows = piece.first_row + frames.first_record + np.arange(len(frames.starts))
                batch, table = (
                    Batch.of(origin, rows, piece.split),
                    read_table(frames.content, frames.starts, frames.ends),
                )
                add_examples(batch, table, piece.input.detail, self.selection, self.record_limit)
                yield batch
        except FramingError:
            raise changed_error(piece.input.name) from None

    def _find(self, pattern: str, split: str | None) -> list[Input]:
        request = self.job.request
        found = {file.path: file for file in find_files(request, pattern, self.suffixes, split)}
        if list(found) == [storage.resolve(pattern, request.base)]:
            return list(found.values())
        paths, unknown = choose_tfrecords(list(found))
        names = some_of((found[path].name for path in unknown or found), 5)
        if not paths:
            raise ConfigError(f"{pattern} matches no TFRecord file, going by names and first bytes. It has {names}.")
        self.warnings += [f"Left out, as no TFRecord files: {names}"] * bool(unknown)
        self.warnings += map(str, check_numbering(Files(request.base, paths, [])))
        if split is None and not self.source.ignore_splits and (manifest := manifest_of(paths)):
            splits = {shard.file: name for name, own in manifest.splits.items() for shard in own.shards}
            return [found[path]._replace(split=splits[posixpath.basename(path)]) for path in paths]
        return [found[path] for path in paths]

    def _settle_forms(self, found: Forms) -> Forms:
        """With `preprocess`, `features` is about what that makes, and so says nothing of the files."""
        specs = {} if self.source.preprocess else self.job.settings.features or {}
        given = [spec.assumption(name) for name, spec in specs.items() if not (spec.file or spec.classes)]
        declared = {
            one.key: _as_declared(one, found.get(one.key, Form(one.key)))
            for one in reversed(given)
            if one.dtype or one.shape
        }
        others = {key: self._as_found(form) for key, form in found.items() if key not in declared}
        return dict(reversed(declared.items())) | others

    def _as_found(self, form: Form) -> Form:
        """Without what is only a guess: those values are kept as they are stored."""
        plain = Form(form.key, content=_text_or_not(form), is_single=form.is_single, is_sequence=form.is_sequence)
        is_shape_known = form.shape_key or form.shape is None or is_picture(tuple(form.shape))
        if form.is_declared:
            return replace(form, content=None, guess=None)
        if form.encoding == "tensor":
            return replace(form, dtype=None)
        if form.encoding == "raw" and form.itemsize == 1 and is_shape_known:
            return replace(form, guess="uint8")
        if form.encoding == "raw" and self.selection.wants(form.key):
            self.warnings.append(
                f"{shown(form.key)} is kept as bytes, which cannot decide its dtype: they fit "
                f"{', '.join(dtypes_of_size(form.itemsize))}. To store an array, declare it under `features`. "
                "`shardwright inspect --schema` prints a block to start from."
            )
        return (
            replace(form, kind=UNSET, guess=None)
            if form.encoding == "list" and form.has_shape and is_shape_known
            else plain
        )

    def _fault_of(self, loss: Loss, file: Input) -> Fault:
        """Where the count of lost records is unknown, `max_rejects` could not be held to."""
        if loss.cause == "too large":
            return self.too_large(0, loss.end - loss.start)
        if loss.is_whole_record:
            return Fault(0, None, "damaged record", "is damaged: its bytes do not match their CRC.")
        raise DataError(
            f"{file.name}, record {loss.record} (byte {loss.start}): {loss.message} Copy the file again, or save what "
            f"is sound: shardwright repair {shlex.quote(file.path)} --output DIR"
        )


def _as_declared(given: Assumption, found: Form) -> Form:
    """The config's `encoding` is that of the output. The input's is as it was found, and values are cast as usual."""
    if found.is_declared:  # by a manifest
        return replace(found, content=None, guess=None)
    is_text = given.dtype is not None and DTYPES[given.dtype].is_text
    encoding = likely_encoding(given, found) if given.dtype else found.encoding.replace("raw", "list")
    shape = given.shape[1:] if found.is_sequence and isinstance(given.shape, tuple) else given.shape
    form = Form(found.key, shape=shape, content=_text_or_not(found), is_sequence=found.is_sequence, is_declared=True)
    if shape != () and not (is_text and found.encoding == "raw"):
        form = replace(form, shape_key=found.shape_key, shape_dtype=found.shape_dtype)
        form = replace(form, shape=found.shape) if shape == "any" and not found.shape_key else form
    if encoding == "tensor":
        return replace(form, kind=found.kind, encoding="tensor", shape=None)
    return form.as_raw(str(given.dtype)) if encoding == "raw" else form


def _text_or_not(form: Form) -> str | None:
    return contents.TEXT if form.content in (contents.TEXT, contents.BASE64, None) else contents.RAW
