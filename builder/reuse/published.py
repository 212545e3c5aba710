"""Whether the published version can be built on, and why a new one is needed."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow.parquet as pq

from shardwright.builder.examples import Examples
from shardwright.builder.ledger import LEDGER
from shardwright.builder.reuse.opened import why_not_reused
from shardwright.builder.run import Run
from shardwright.columns.scratch_tables import count_groups
from shardwright.inspection.history.diff import config_changes
from shardwright.inspection.validation.shard import check_file
from shardwright.records import storage
from shardwright.records.errors import counted, some_of
from shardwright.records.inputs import INPUTS

_BESIDE_THE_VERSION = ("output", "max_rejects", "gates")
_HASHES_A_ROW = 8  # a group holds bare hashes, of which so many take the memory of one row


def open_published(run: Run) -> Run:
    """The run as one that reuses, if any published source hash can come up again."""
    previous, folder = run.previous, str(run.previous_folder)
    if previous is None:
        return run
    if any(check_file(folder, stored) for stored in previous.files if stored.file == INPUTS):
        run = replace(run, reasons=("The published version's list of inputs is damaged.",))
    else:
        run = replace(run, compares_inputs=True)
    if not (run.request.may_reuse and previous.identified_by and set(run.config_hashes) & set(previous.config_hashes)):
        return run
    problems = [problem for stored in previous.files for problem in check_file(folder, stored)]
    if problems or LEDGER not in (stored.file for stored in previous.files):
        return without_reuse(run, min((f"{problem.file}: {problem.message}" for problem in problems), default=None))
    if reason := why_not_reused(run):
        return replace(run, reasons=(*run.reasons, reason))
    with storage.open_arrow(f"{folder}/{LEDGER}") as ledger:
        return replace(run, hash_groups=count_groups(pq.read_metadata(ledger).num_rows // _HASHES_A_ROW))


def without_reuse(run: Run, damage: str | None = None) -> Run:
    warnings = [f"The published version is damaged, so all is built anew. {damage}"] if damage else []
    return replace(run, hash_groups=0, warnings=(*run.warnings, *warnings))


def find_reasons(run: Run, inputs: Mapping[str, Examples]) -> list[str]:
    """Why a new version is needed, as far as the inputs and the config show. `inputs` are by how they differ."""
    if run.previous is None:
        return ["There is no published version to build on."]
    reasons = ["A full build was asked for."] if run.request.is_full else []
    reasons += [f"{counted(paths.count, 'input')} {how}: {paths}" for how, paths in inputs.items() if paths.count]
    changed = config_changes(run.previous.config, run.settings.model_dump(mode="json", exclude_defaults=True))
    if keys := [key for key in changed if key.partition(".")[0] not in _BESIDE_THE_VERSION]:
        reasons.append(f"The config has changed: {some_of(keys, 10)}")
    if not reasons and list(run.config_hashes) != run.previous.config_hashes:
        reasons.append("The config's keys are in another order, or another release of Shardwright has built it.")
    return [*reasons, *run.reasons]
