"""What a build has already learnt about its inputs in an object store, where each question is a round trip."""

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Memory:
    changing: tuple[str, ...] = ()  # the folders that the build writes to, which are never remembered
    sizes: dict[str, int | None] = field(default_factory=dict)  # None: there is no such object
    folders: dict[str, bool] = field(default_factory=dict)
    names: dict[str, set[str]] = field(default_factory=dict)  # of the folders that have been listed
    contents: dict[str, bytes] = field(default_factory=dict)  # of the files that were fetched ahead

    def rules_out(self, url: str) -> bool:
        """Whether a listing of some folder above it has shown that there is no such file or folder."""
        while "/" in url:
            url, _, name = url.rpartition("/")
            if url in self.names:
                return name not in self.names[url]
        return False


_current: ContextVar[Memory | None] = ContextVar("memory", default=None)


@contextlib.contextmanager
def remembering(version: str, *changing: str) -> Iterator[None]:
    """Listings and sizes are shared by all of this process's work on one version. Contents end with the block."""
    token = _current.set(replace(_memory_of(version, changing), contents={}))
    try:
        yield
    finally:
        _current.reset(token)


def memory_for(url: str) -> Memory:
    """Where there is nothing to be remembered, one that is thrown away."""
    memory = _current.get()
    return memory if memory and not f"{url}/".startswith(memory.changing) else Memory()


@functools.lru_cache(maxsize=1)
def _memory_of(version: str, changing: tuple[str, ...]) -> Memory:
    return Memory(tuple(f"{folder}/" for folder in changing))
