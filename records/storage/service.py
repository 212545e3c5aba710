"""The few requests that an object store has to answer, and what to do when one fails."""

import errno
import random
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

from shardwright.records.errors import TransientError

ATTEMPTS = 8
FIRST_WAIT_SECONDS = 0.15  # it doubles, so the waits come to between 10 and 19 seconds
NO_OBJECT = ""  # as the tag of a conditional write
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_Result = TypeVar("_Result")


class Stat(NamedTuple):
    size: int
    tag: str  # changes with the content
    modified: float


class Page(NamedTuple):
    sizes: dict[str, int]  # by key
    prefixes: list[str]
    following: str | None  # the token of the next page


class Refusal(NamedTuple):
    status: int  # HTTP's; a request that got no whole answer counts as 503
    cause: str


class Service(Protocol):
    """Each method raises its library's own errors, which `refusal_of` tells apart."""

    def refusal_of(self, error: Exception) -> Refusal | None: ...
    def stat(self, bucket: str, key: str) -> Stat: ...
    def get(self, bucket: str, key: str, start: int, last: int | None) -> bytes: ...
    def page(self, bucket: str, prefix: str, is_deep: bool, most: int, token: str | None) -> Page: ...
    def put(self, bucket: str, key: str, content: bytes, if_tag: str | None) -> None: ...
    def upload(self, bucket: str, key: str, file: str) -> None: ...
    def copy(self, bucket: str, key: str, to_bucket: str, to_key: str) -> None: ...
    def delete(self, bucket: str, key: str) -> None: ...


class RefusedError(OSError):
    """Its `errno` is HTTP's status."""

    def __str__(self) -> str:
        return f"{self.filename}: {self.strerror}"


def ask(service: Service, url: str, request: Callable[[], _Result]) -> _Result:
    """The libraries' own retries are off, since boto3's miss a connection that is cut during the answer."""
    for attempt in range(ATTEMPTS):
        if attempt:
            time.sleep(FIRST_WAIT_SECONDS * 2 ** (attempt - 1) * random.uniform(0.5, 1))
        try:
            return request()
        except Exception as error:
            if (refusal := service.refusal_of(error)) is None:
                raise
        if refusal.status == 404:
            raise FileNotFoundError(errno.ENOENT, "There is no such object, or no such bucket", url)
        if refusal.status in (401, 403):
            raise PermissionError(errno.EACCES, f"{refusal.cause}. Check the credentials, and what they may do", url)
        if refusal.status not in _PASSING_STATUSES:
            raise RefusedError(refusal.status, refusal.cause, url)
    assert refusal is not None
    raise TransientError(f"{url}: the store failed {ATTEMPTS} times in a row, the last time with: {refusal.cause}")
