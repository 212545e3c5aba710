"""Builds a draft in a temporary folder, to see whether it fits."""

import re
import tempfile
from dataclasses import dataclass

from shardwright.pipeline import run, runner
from shardwright.pipeline.starting.drafts import Draft, Listing, total_size
from shardwright.records.errors import DataError, counted, lines_of
from shardwright.records.manifest import REJECTS, Manifest, read_manifest
from shardwright.records.report.picking import first_entries
from shardwright.transforms.config.checking import check_config
from shardwright.transforms.job import Request
from shardwright.transforms.steps.outcome import BuildResult

_SAMPLE = 200
_SMALL_BYTES, _SMALL_FILES = 32 << 20, 2000
_SMALL_ANNOTATION_BYTES = 2 << 20  # their images may lie anywhere


@dataclass(frozen=True)
class Trial:
    draft: Draft
    result: BuildResult
    manifest: Manifest
    first_reject: str

    @property
    def rejected_share(self) -> float:
        return self.result.rejected / self.manifest.counts.read


def try_draft(draft: Draft, listing: Listing) -> Trial:
    """Of all the data if there is little, or else of a sample. Raises what the build would."""
    with tempfile.TemporaryDirectory(prefix="shardwright-init-") as folder, runner.using(None) as (options, target):
        settings = check_config({"source": draft.source, **draft.settings, "max_rejects": "100%", "output": folder})
        most = _SMALL_ANNOTATION_BYTES if draft.has_boxes else _SMALL_BYTES
        is_small = len(draft.files) <= _SMALL_FILES and draft.size <= most
        is_small &= not settings.has_images or total_size(listing.images) <= _SMALL_BYTES
        is_small &= not settings.has_linked_files or listing.is_whole
        request = Request(settings, listing.base, None, None if is_small else _SAMPLE)
        try:
            result = run.run_request(request, options, target, workers=None)
        except DataError as error:  # whose list of rejects goes with the folder
            raise DataError(*(line for line in lines_of(error) if folder not in line)) from None
        rejects = first_entries(result.path, REJECTS) if result.rejected else []
        first = f"{rejects[0]['file']}: {rejects[0]['message']}" if rejects else ""
        result.warnings = [re.sub(r" The list: .*", "", warning) for warning in result.warnings]
        trial = Trial(draft, result, read_manifest(result.path), first)
    if trial.rejected_share > 0.5:
        read = counted(trial.manifest.counts.read, "record")
        raise DataError(f"{result.rejected:,} of {read} are faulty. The first is in {first}")
    return trial
