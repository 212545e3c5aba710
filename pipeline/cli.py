"""The `shardwright` command. Each command imports what it needs, so that --help is quick."""

import contextlib
import dataclasses
import json
import logging
import os
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from shardwright.records.tuning import importing, tune_process

app = typer.Typer(
    help="Turns arrays and detection annotations into sharded TFRecords, and proves that they parse.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def build(
    context: typer.Context,
    config: Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML or JSON config.")],
    as_json: JsonFlag = False,
    full: Annotated[bool, typer.Option("--full", help="Reuse no shard of the published version.")] = False,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="A trial run of N records. LATEST does not move.")
    ] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key, such as source.path=data/.")
    ] = None,
) -> None:
    """Build a dataset, validate it and publish it. Further flags, after CONFIG, go to Beam."""
    from shardwright.transforms.workers import Workers

    # With `--runner=X CONFIG`, the flag is taken for the config, and the config for a further flag.
    words = [config, *context.args]
    config = next((word for word in words if not word.startswith("-")), config)
    words.remove(config)
    with _user_errors(as_json, "Nothing was published."), contextlib.closing(Workers()) as workers:
        with importing():
            workers.warm_up()  # the helpers load on another core meanwhile
            from shardwright.pipeline import overhead, run, summary
            from shardwright.records.validation import sampler

            request = run.make_request(config, overrides or (), limit)
            sampler.warm_up()
            if not any(word.startswith("--runner") for word in words):
                overhead.import_beam_without_connectors()
        result = run.run_request(request, words, workers=workers)
    for warning in result.warnings:
        _say(f"Warning: {warning}", err=True)
    _say(result.model_dump_json() if as_json else summary.describe_build(result))


@app.command()
def validate(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A dataset's root, or one version folder.")],
    as_json: JsonFlag = False,
) -> None:
    """Check every record of a published dataset, and its files against its manifest."""
    from shardwright.pipeline import summary
    from shardwright.records.validation.dataset import validate_dataset

    with _user_errors(as_json):
        verdict = validate_dataset(path)
    fields = {"ok": not verdict.problems, **dataclasses.asdict(verdict)}
    _say(json.dumps(fields) if as_json else summary.describe_verdict(verdict))
    raise typer.Exit(1 if verdict.problems else 0)


@contextlib.contextmanager
def _user_errors(as_json: bool, consequence: str = "") -> Iterator[None]:
    from shardwright.records.errors import ShardwrightError

    try:
        yield
    except (ShardwrightError, OSError) as error:
        status = getattr(error, "exit_status", 1)
        _say(f"Error: {error}" + (f"\n{consequence}" if consequence and status == 1 else ""), err=True)
        if as_json:
            _say(json.dumps({"ok": False, "error": str(error)}))
        raise typer.Exit(status) from None


def _say(text: str, err: bool = False) -> None:
    """Prints text that may hold names and values from the data, with their control characters escaped."""
    printable = "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
    typer.echo(printable, err=err)


def main() -> None:
    logging.basicConfig(format="%(levelname)s: %(message)s", level=logging.WARNING)
    tune_process()
    status: Any = 0
    try:
        app()
    except SystemExit as leaving:
        status = leaving.code
    _leave(status)


def _leave(status: Any) -> None:
    """Ends at once: after Ctrl-C the workers' threads would go on, and unloading Beam takes a while."""
    if sampler := sys.modules.get("shardwright.records.validation.sampler"):
        sampler.shut_down()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status if isinstance(status, int) else 1)
