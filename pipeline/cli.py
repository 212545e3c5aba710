"""The `shardwright` command. Each command imports what it needs, so that --help is quick."""

import atexit
import contextlib
import dataclasses
import json
import logging
import os
import signal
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

_STOPS = (signal.SIGINT, signal.SIGTERM)
RootArgument = Annotated[str, typer.Argument(metavar="PATH", help="A dataset's root: the `output` of its builds.")]
PathsArgument = Annotated[
    list[str], typer.Argument(metavar="PATH...", help="A dataset, or files, folders or globs of TFRecords.")
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def build(
    context: typer.Context,
    config: Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML or JSON config.")],
    as_json: JsonFlag = False,
    full: Annotated[bool, typer.Option("--full", help="Write a new version, and reuse nothing.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and why.")] = False,
    accept_schema_change: Annotated[
        bool, typer.Option("--accept-schema-change", help="Publish even if that breaks readers.")
    ] = False,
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
    with contextlib.ExitStack() as stack:
        with _user_errors(as_json, "Nothing was published."):
            workers = stack.enter_context(contextlib.closing(Workers()))
            with importing():
                if is_local := not any(word.startswith("--runner") for word in words):
                    workers.warm_up()  # the helpers load on another core meanwhile
                from shardwright.pipeline import overhead, run, runner, summary
                from shardwright.records.validation import sampler

                if is_local:
                    sampler.warm_up()
                    overhead.import_beam_without_connectors()
                options, target = stack.enter_context(runner.using(words))
                request = run.with_flags(
                    run.make_request(config, overrides or (), limit), full, dry_run, accept_schema_change
                )
            result = run.run_request(request, options, target, workers)
        _warn(result.warnings)
        with _user_errors(as_json):  # the summary reads the manifest, with the credentials of Beam's flags
            text = result.model_dump_json() if as_json else summary.describe_build(result)
    _say(text)


@app.command(context_settings={"ignore_unknown_options": True})
def validate(
    words: PathsArgument,
    schema: Annotated[
        str | None, typer.Option(metavar="FILE", help="A config or a `features:` block: what your reader assumes.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check every record of a dataset, or of any TFRecord files. Further flags go to Beam."""
    from shardwright.pipeline.inspection_summary import describe_verdict
    from shardwright.pipeline.validating import split_words, validate_paths

    with _user_errors(as_json):
        paths, flags = split_words(words)
        verdict = validate_paths(paths, schema, flags)
    _warn(verdict.warnings)
    _say(json.dumps({"ok": verdict.ok, **dataclasses.asdict(verdict)}) if as_json else describe_verdict(verdict))
    raise typer.Exit(1 if verdict.problems else 0)


@app.command()
def inspect(
    paths: PathsArgument,
    show: Annotated[int, typer.Option(min=0, metavar="N", help="Also print the first N records.")] = 0,
    code: Annotated[bool, typer.Option("--code", help="Print a reader in plain TensorFlow.")] = False,
    schema: Annotated[bool, typer.Option("--schema", help="Print a `features:` block.")] = False,
    dtypes: Annotated[
        list[str] | None, typer.Option("--dtype", metavar="NAME=DTYPE", help="The dtype of a feature's raw bytes.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say what is in TFRecord files, and how to read them."""
    from shardwright.pipeline import inspection_summary as summary
    from shardwright.pipeline.validating import inspect_paths
    from shardwright.records.foreign.describing import describe_features
    from shardwright.records.foreign.parser_code import write_code
    from shardwright.records.foreign.showing import show_records

    if code + schema + bool(show) > 1 and not as_json:
        raise typer.BadParameter("Give one of --code, --schema and --show, so that the output can go into a file.")
    with _user_errors(as_json):
        examination = inspect_paths(paths, dtypes or ())
        features, verdict = describe_features(examination), examination.verdict
        more: dict[str, Any] = {"shown": show_records(examination.files, features, show)} if show else {}
        more |= {"code": write_code(examination, features)} if code else {}
        more |= {"schema": summary.write_schema(features)} if schema else {}
    _warn(verdict.warnings + [str(problem) for problem in verdict.problems[:10] if code or schema])
    if as_json:
        _say(json.dumps(summary.inspection_fields(examination, features) | more))
    else:
        _say(more.get("code") or more.get("schema") or summary.describe_inspection(examination, features))
        if more.get("shown"):
            _say(summary.describe_records(more["shown"]))


@app.command()
def repair(
    paths: PathsArgument,
    output: Annotated[str, typer.Option(metavar="DIR", help="Where the files are written, under their own names.")],
    as_json: JsonFlag = False,
) -> None:
    """Copy every sound record of damaged TFRecord files, and say which bytes are lost."""
    from shardwright.pipeline.inspection_summary import describe_repair
    from shardwright.records.foreign.files import find_files
    from shardwright.records.foreign.repair import repair as repair_files

    with _user_errors(as_json):
        done = repair_files(find_files(paths), output)
    _warn(done.warnings)
    _say(json.dumps(dataclasses.asdict(done)) if as_json else describe_repair(done))


@app.command()
def versions(path: RootArgument, as_json: JsonFlag = False) -> None:
    """List a dataset's versions, from the oldest."""
    from shardwright.pipeline.history_summary import describe_history
    from shardwright.records.history.listing import list_versions

    with _user_errors(as_json):
        history = list_versions(path)
    _say(json.dumps(dataclasses.asdict(history)) if as_json else describe_history(history))


@app.command()
def diff(
    first: Annotated[
        str, typer.Argument(metavar="A", help="A version folder, or the name of a version of B's dataset.")
    ],
    second: Annotated[str, typer.Argument(metavar="B", help="The same, or a dataset's root for its LATEST.")],
    as_json: JsonFlag = False,
) -> None:
    """Say what differs between two versions."""
    from shardwright.pipeline.history_summary import describe_difference
    from shardwright.records.history.diff import diff_versions

    with _user_errors(as_json):
        difference = diff_versions(first, second)
    fields = {"is_same": difference.is_same, **dataclasses.asdict(difference)}
    _say(json.dumps(fields) if as_json else describe_difference(difference))


@app.command()
def rollback(
    path: RootArgument,
    version: Annotated[
        str | None, typer.Argument(metavar="[VERSION]", help="By default, the one before LATEST.")
    ] = None,
    releases: Annotated[bool, typer.Option("--release", help="Let builds publish again.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Point LATEST at another version, and refuse builds until --release."""
    from shardwright.pipeline.history_summary import describe_rollback
    from shardwright.records.history.rollback import release, roll_back

    if releases and version:
        raise typer.BadParameter("--release leaves LATEST where it is, so it takes no VERSION.")
    with _user_errors(as_json):
        done = release(path) if releases else roll_back(path, version)
    _say(json.dumps(dataclasses.asdict(done)) if as_json else describe_rollback(done))


@app.command()
def prune(
    path: RootArgument,
    keep: Annotated[int | None, typer.Option(min=0, metavar="N", help="Keep the newest N versions.")] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Keep those younger than this, such as 30d.")
    ] = None,
    is_dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be deleted.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Delete old versions. The published one, running builds and other people's files are always kept."""
    from shardwright.pipeline.history_summary import describe_pruning
    from shardwright.records.durations import parse_duration
    from shardwright.records.history import prune as pruner

    if keep is None and older_than is None:
        raise typer.BadParameter("Say what to keep: --keep N, --older-than AGE, or both.")
    with _user_errors(as_json):
        age = None if older_than is None else parse_duration(older_than)
        pruning = pruner.prune(path, keep or 0, age, is_dry_run=is_dry_run)
    _warn(pruning.warnings)
    _say(json.dumps(dataclasses.asdict(pruning)) if as_json else describe_pruning(pruning))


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


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        _say(f"Warning: {warning}", err=True)


def _say(text: str, err: bool = False) -> None:
    """Prints text that may hold names and values from the data, with their control characters escaped."""
    printable = "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
    typer.echo(printable, err=err)


def main() -> None:
    logging.basicConfig(format="%(levelname)s: %(message)s", level=logging.WARNING)
    tune_process()
    status: Any = 0
    for number in _STOPS:
        signal.signal(number, _interrupt)
    try:
        app()
    except SystemExit as leaving:
        status = leaving.code
    for number in _STOPS if status else ():
        if signal.getsignal(number) == signal.SIG_DFL:
            _say(f"Stopped by {number.name}. LATEST names a whole version, or there is none yet.", err=True)
            status = 128 + number
    _leave(status)


def _interrupt(number: int, frame: object) -> None:
    """So that a build clears up. A second signal ends it at once."""
    signal.signal(number, signal.SIG_DFL)
    logging.disable()  # Beam would log each worker's end as an error
    raise KeyboardInterrupt


def _leave(status: Any) -> None:
    """Ends at once: after Ctrl-C the workers' threads would go on, and unloading Beam takes a while."""
    atexit._run_exitfuncs()  # which stop the helpers, and any job server that Beam has started
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status if isinstance(status, int) else 1)
