"""The few requests that an object store has to answer, and what to do when one fails."""

import errno
import random
import time
from collections.abc import Callable
from typing import BinaryIO, NamedTuple, Protocol, TypeVar

from shardwright.records.errors import TransientError
from shardwright.records.storage.paths import parts_of

ATTEMPTS = 8
FIRST_WAIT_SECONDS = 0.15  # it doubles, so the waits come to between 10 and 19 seconds
NO_OBJECT = ""  # as the tag of a conditional write
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_Result = TypeVar("_Result")


class Stat(NamedTuple):
    size: int
    tag: str  # changes with the content
    modified: float


class Page(NamedTuple):
    sizes: dict[str, int]  # by key
    prefixes: list[str]
    following: str | None  # the token of the next page
    is_truncated: bool = False


class RefusedError(OSError):
    """Its `errno` is HTTP's status; a request that got no whole answer counts as 503."""

    def __str__(self) -> str:
        return f"{self.filename}: {self.strerror}"


class Service(Protocol):
    """Each method raises its library's own errors, for which `refusal_of` gives a status and a cause."""

    def refusal_of(self, error: Exception) -> tuple[int, str] | None: ...
    def stat(self, bucket: str, key: str) -> Stat: ...
    def get(self, bucket: str, key: str, start: int, last: int | None) -> bytes: ...
    def page(self, bucket: str, prefix: str, is_deep: bool, most: int, token: str | None) -> Page: ...
    def put(self, bucket: str, key: str, content: BinaryIO, size: int, if_tag: str | None) -> None: ...
    def copy(self, bucket: str, key: str, to_bucket: str, to_key: str) -> None: ...
    def delete(self, bucket: str, key: str) -> None: ...


def ask(service: Service, request: Callable[..., _Result], url: str, *arguments: object) -> _Result:
    """The libraries' own retries are off, since boto3's miss a connection that is cut during the answer."""
    for attempt in range(ATTEMPTS):
        if attempt:
            time.sleep(FIRST_WAIT_SECONDS * 2 ** (attempt - 1) * random.uniform(0.5, 1))
        try:
            return request(*parts_of(url)[1:], *arguments)
        except Exception as error:
            if (refusal := service.refusal_of(error)) is None:
                raise
        status, cause = refusal
        if status == 404:
            raise FileNotFoundError(errno.ENOENT, "There is no such object, or no such bucket", url)
        if status in (401, 403):
            raise PermissionError(errno.EACCES, f"{cause}. Check the credentials, and what they may do", url)
        if status not in TRANSIENT_STATUSES:
            raise RefusedError(status, cause, url)
    raise TransientError(f"{url}: the store failed {ATTEMPTS} times in a row, the last time with: {cause}")
