"""What a version's leaks are said to be: by the build, by its gate, by `validate` and by the report."""

from shardwright.records.errors import counted, shown, some_of
from shardwright.records.manifest import LEAKS, Manifest
from shardwright.records.quoting import as_yaml


def leak_warnings(manifest: Manifest, folder: str) -> list[str]:
    """None where the config says that equal records are separate observations."""
    if not manifest.leaks.contents or are_meant(manifest):
        return []
    return [f"Leak: {describe_leaks(manifest)} {leak_remedy(manifest)} The list: {folder}/{LEAKS}"]


def are_meant(manifest: Manifest) -> bool:
    return manifest.config.get("duplicates") == "apart" and not manifest.leaks.features


def describe_leaks(manifest: Manifest) -> str:
    leaks = manifest.leaks
    if manifest.labels is not None and manifest.record_schema.features.keys() & {"image", "image/encoded"}:
        what = f"{counted(leaks.contents, 'image is', 'images are')} in more than one split with the same bytes"
    elif leaks.features:
        values, features = counted(leaks.contents, "value"), some_of(map(shown, leaks.features), 3)
        what = f"{values} of {features} {'is' if leaks.contents == 1 else 'are'} in more than one split"
    else:
        what = f"{counted(leaks.contents, 'record is', 'records are')} in more than one split"
    return f"{what}, such as {shown(leaks.example, 400)}. That is {describe_shares(manifest)}."


def describe_shares(manifest: Manifest) -> str:
    return ", ".join(
        f"{share:.{1 if share >= 0.001 else 4}%} of {name} ({counted(manifest.leaks.records[name], 'record')})"
        for name, share in manifest.leaked_shares.items()
    )


def leak_remedy(manifest: Manifest) -> str:
    if not manifest.leaks.features:
        return "`duplicates: drop` keeps one of the records that are equal in all features."
    key = f"`split_by: {as_yaml(manifest.leaks.features[0])}`"
    return f"Remove them from the input. Where the build assigns the splits, {key} keeps them together."
