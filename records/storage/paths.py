"""A path is a string: an absolute local one, or SCHEME://BUCKET/KEY. A key is never percent-encoded."""

import os
import posixpath
import re

from shardwright.records.errors import ConfigError

SCHEMES = ("s3", "gs")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_MEANT = {"s3a": "s3", "s3n": "s3", "gcs": "gs"}


def is_remote(path: str) -> bool:
    return not path.startswith("/") and _URL.match(path) is not None


def parts_of(url: str) -> tuple[str, str, str]:
    """The scheme, the bucket and the key."""
    scheme, _, rest = url.partition("://")
    bucket, _, key = rest.partition("/")
    return scheme, bucket, key


def normal(path: str) -> str:
    """Without `.`, `..` and doubled slashes. A URL never leaves its bucket."""
    if not is_remote(path):
        return posixpath.normpath(path)
    scheme, bucket, key = parts_of(path)
    return f"{scheme}://{bucket}{posixpath.normpath('/' + key.lstrip('/'))}".rstrip("/")


def resolve(path: str | os.PathLike[str], base: str = "") -> str:
    """An absolute path; a relative one is taken from `base`."""
    text = os.path.expanduser(os.fspath(path))
    if re.match(rf"({'|'.join(SCHEMES)}):/[^/]", text):
        raise ConfigError(f"{text} lacks a slash, which pathlib drops from a URL. Give it as a string, with ://.")
    whole = text if is_remote(text) else posixpath.join(base, text)
    if not is_remote(whole):
        return os.path.abspath(whole)
    scheme, bucket, _ = parts_of(whole)
    if scheme not in SCHEMES:
        meant = _MEANT.get(scheme.lower(), scheme.lower())
        remedy = f"Write {meant}://." if meant in SCHEMES else "Copy or mount the files."
        raise ConfigError(f"{text} is a URL of a kind that is not supported: only s3:// and gs:// are. {remedy}")
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?", bucket):
        raise ConfigError(f"{text} does not start with a bucket's name, as in {scheme}://bucket/folder.")
    return normal(whole)
