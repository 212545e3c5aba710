"""TFRecord files of Examples or SequenceExamples, from any writer."""

import contextlib
import io
import posixpath
import shlex
from collections.abc import Iterator
from dataclasses import astuple, replace
from typing import NamedTuple

import numpy as np

from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError, some_of
from shardwright.records.foreign.conventions import infer_forms
from shardwright.records.foreign.examining import find_forms
from shardwright.records.foreign.files import Files, choose_tfrecords, manifest_of
from shardwright.records.foreign.numbering import check_numbering
from shardwright.records.foreign.salvage import Loss, find_compression, salvage
from shardwright.records.foreign.table import UNSET, read_table
from shardwright.records.names import SPLIT_WORD
from shardwright.records.validation.frames import FOOTER_BYTES, FramingError, read_frames
from shardwright.transforms.columns.adoption import Adoption
from shardwright.transforms.columns.batch import BATCH_BYTES, BATCH_RECORDS, Batch, Fault
from shardwright.transforms.columns.from_examples import add_examples
from shardwright.transforms.reuse.stamps import stamp_of
from shardwright.transforms.sources.changing import changed_error
from shardwright.transforms.sources.growth import check_growth
from shardwright.transforms.sources.listing import Input, find_files
from shardwright.transforms.sources.reader import Range, Reader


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
        adoption = Adoption(self.job.settings, found := find_forms([file.path for file in inputs]))
        self.warnings += adoption.warnings
        matches = filter(None, (SPLIT_WORD.search(file.key.lower()) for file in inputs))
        words = {match[1][:3]: match[1] for match in matches}.values()  # val and validation are one
        if len(words) > 1 and not any(file.split for file in inputs) and not self.source.ignore_splits:
            self.warnings.append(
                f"The files are named {some_of(sorted(words))}, but are read as one set. To keep them apart, give "
                "`source.path` as {train: ..., test: ...}. If they are meant to be mixed, set `source.ignore_splits`."
            )
        basis = stamp_of([astuple(form) for form in adoption.forms.values()] + sorted(adoption.used_up))
        return [file._replace(detail=found, basis=basis) for file in inputs]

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
                        check_growth(file.name, file.size, stretch.start + size, self.job.settings.limits.growth)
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
                found = {key: form for key, form in piece.input.detail.items() if form.kind != UNSET}
                found |= infer_forms(table, table.features.keys() - found.keys())  # those that the sample lacked
                add_examples(batch, table, Adoption(self.job.settings, found), self.selection, self.record_limit)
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
        self.warnings += [f"Left out, as unfinished or no TFRecord files: {names}"] * bool(unknown)
        self.warnings += map(str, check_numbering(Files(request.base, paths, [])))
        if split is None and not self.source.ignore_splits and (manifest := manifest_of(paths)):
            splits = {shard.file: name for name, own in manifest.splits.items() for shard in own.shards}
            return [found[path]._replace(split=splits[posixpath.basename(path)]) for path in paths]
        return [found[path] for path in paths]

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
