"""Calls a function on each of some items, on the runner that Beam's flags choose."""

import contextlib
import secrets
from collections.abc import Callable, Iterator, Sequence
from typing import Any, get_type_hints

from shardwright.builder.outcome import Failure
from shardwright.inspection.validation.dataset import Spreader
from shardwright.pipeline import runner
from shardwright.records import serializing, storage
from shardwright.records.errors import ShardwrightError
from shardwright.records.temporary import temporary_folder
from shardwright.transforms.submit.prepare import prepare_reading


@contextlib.contextmanager
def on_runner(paths: list[str], flags: Sequence[str]) -> Iterator[Spreader]:
    """`paths` are those that the workers will read. Results come back through a file in `--temp_location`."""
    with runner.using(flags) as (options, target), temporary_folder() as local:
        folder = storage.resolve(target.flags["temp_location"] or target.flags["staging_location"] or local)
        prepare_reading([*paths, folder], options, target)

        def spread(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
            """The results are read as the type that the function declares."""
            from shardwright.transforms.mapping import MapIntoFile

            if not items:
                return []
            path = f"{folder}/shardwright-{secrets.token_hex(8)}.results"
            kind = get_type_hints(getattr(function, "func", function))["return"]
            try:
                runner.run_transform(MapIntoFile(function, items, path, target), options, target)
                if not storage.is_file(path):
                    raise ShardwrightError(
                        f"The job has ended, but left nothing at {path}. Give a --temp_location that this machine and "
                        "every worker can see."
                    )
                with storage.open_file(path) as stream:
                    answers = list(serializing.load_all(stream, tuple[kind | None, Failure | None], path))  # type: ignore[valid-type]
            finally:
                storage.delete_file(path)
            if failure := next((failure for _, failure in answers if failure), None):
                raise failure.as_error()
            return [result for result, _ in answers]

        yield spread
