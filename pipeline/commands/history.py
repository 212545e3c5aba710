"""The commands on a dataset's versions."""

from typing import Annotated

import typer

from shardwright.pipeline.commands.terminal import JsonFlag, RootArgument, VerboseFlag, tell, warn, working


def versions(path: RootArgument, as_json: JsonFlag = False, verbose: VerboseFlag = False) -> None:
    """List a dataset's versions, from the oldest."""
    from shardwright.inspection.history.listing import list_versions
    from shardwright.pipeline.summaries.history import describe_history

    with working(as_json):
        history = list_versions(path)
    tell(history, describe_history(history), as_json)


def diff(
    first: Annotated[
        str, typer.Argument(metavar="A", help="A version folder, or the name of a version of B's dataset.")
    ],
    second: Annotated[str, typer.Argument(metavar="B", help="The same, or a dataset's root for its LATEST.")],
    as_json: JsonFlag = False,
    verbose: VerboseFlag = False,
) -> None:
    """Say what differs between two versions."""
    from shardwright.inspection.history.diff import diff_versions
    from shardwright.pipeline.summaries.history import describe_difference

    with working(as_json):
        difference = diff_versions(first, second)
    tell(difference, describe_difference(difference), as_json, is_same=difference.is_same)


def rollback(
    path: RootArgument,
    version: Annotated[
        str | None, typer.Argument(metavar="[VERSION]", help="By default, the one before LATEST.")
    ] = None,
    releases: Annotated[bool, typer.Option("--release", help="Let builds publish again.")] = False,
    as_json: JsonFlag = False,
    verbose: VerboseFlag = False,
) -> None:
    """Point LATEST at another version, and refuse builds until --release."""
    from shardwright.inspection.history.rollback import release, roll_back
    from shardwright.pipeline.summaries.history import describe_rollback

    if releases and version:
        raise typer.BadParameter("--release leaves LATEST where it is, so it takes no VERSION.")
    with working(as_json):
        done = release(path) if releases else roll_back(path, version)
    tell(done, describe_rollback(done), as_json)


def prune(
    path: RootArgument,
    keep: Annotated[int | None, typer.Option(min=0, metavar="N", help="Keep the newest N versions.")] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Keep those younger than this, such as 30d.")
    ] = None,
    is_dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be deleted.")] = False,
    as_json: JsonFlag = False,
    verbose: VerboseFlag = False,
) -> None:
    """Delete old versions. The published one, running builds and other people's files are always kept."""
    from shardwright.inspection.history import prune as pruner
    from shardwright.pipeline.summaries.history import describe_pruning
    from shardwright.settings.durations import parse_duration

    if keep is None and older_than is None:
        raise typer.BadParameter("Say what to keep: --keep N, --older-than AGE, or both.")
    with working(as_json):
        age = None if older_than is None else parse_duration(older_than)
        pruning = pruner.prune(path, keep or 0, age, is_dry_run=is_dry_run)
    warn(pruning.warnings)
    tell(pruning, describe_pruning(pruning), as_json)
