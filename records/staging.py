"""The folders of builds that are running or have died, and how to tell which is which.

OUTPUT/.staging/TOKEN belongs to one graph, and TOKEN/VERSION to one run of it: a template has many.
"""

import contextlib
import fcntl
import json
import os
import posixpath
import re
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from shardwright.records import storage
from shardwright.records.errors import ShardwrightError
from shardwright.records.manifest import MANIFEST
from shardwright.records.versions import start_time

STAGING, MARK, HEARTBEAT = ".staging", "started", "heartbeat"
BEAT_SECONDS = 60
# Only steps beat in a job that nobody waits for, and a cluster can take long between two.
EXPIRY_SECONDS = {"awaited": 3600, "unattended": 24 * 3600}
_TOKEN = re.compile(r"[0-9a-f]{16}")


@dataclass(frozen=True)
class Staging:
    output: str
    token: str

    @property
    def folder(self) -> str:
        return posixpath.join(self.output, STAGING, self.token)

    @property
    def temporary(self) -> str:
        return temporary_folder(self.token)

    @property
    def versions(self) -> list[str]:
        return list(filter(start_time, storage.list_names(self.folder)))

    @property
    def has_beaten(self) -> bool:
        """Whether a command has waited for it. If not, a further run of the graph may start at any time."""
        return self._last_beat("") is not None

    @property
    def owns_temporary(self) -> bool:
        return os.path.isdir(self.temporary) and os.lstat(self.temporary).st_uid == os.getuid()

    def beat(self, version: str = "", *, is_last: bool = False) -> None:
        """Of one run, or with no version, of the command that waits for the graph."""
        beat = {"time": 0 if is_last else time.time(), "host": socket.gethostname()}
        storage.write(posixpath.join(self.folder, version, HEARTBEAT), json.dumps(beat).encode())

    @contextlib.contextmanager
    def attended(self, *, ends_with_us: bool) -> Iterator[None]:
        """For the command. If the workers are its own, it holds a lock that the kernel drops when it dies."""
        with contextlib.ExitStack() as stack:
            if ends_with_us:
                stack.enter_context(self._locked())
            self.beat()
            stack.enter_context(beating(self.beat))
            yield

    def is_alive(self, version: str = "") -> bool:
        if (beat := self._last_beat("")) is not None:
            if beat["host"] == socket.gethostname() and self._has_free_lock():
                return False
            if time.time() - beat["time"] < EXPIRY_SECONDS["awaited"]:
                return True
        for name in [version] if version else self.versions:
            own, started = self._last_beat(name), start_time(name)
            last = own["time"] if own else started.timestamp() if started else 0
            if time.time() - last < EXPIRY_SECONDS["unattended"] and storage.is_file(f"{self.folder}/{name}/{MARK}"):
                return True
        return False

    def clear_version(self, version: str, *, keeps_work: bool = False) -> None:
        """Deletes all that one run of the graph wrote, but for a version that it finished.

        The run may still be going on. It writes its manifest, and then moves LATEST only if it finds its mark. So the
        mark goes first here, and then the manifest is looked for: one of the two sees what the other did.
        """
        storage.delete(posixpath.join(self.folder, version, MARK))
        folder = posixpath.join(self.output, version)
        if storage.is_remote(folder) and not storage.is_file(posixpath.join(folder, MANIFEST)):
            storage.delete(folder)
        storage.delete(posixpath.join(self.folder, version, "version") if keeps_work else f"{self.folder}/{version}")

    def abandon(self) -> None:
        """Leaves the finished work for the next build, which will find this one dead."""
        for version in self.versions:
            self.clear_version(version, keeps_work=True)
        self.beat(is_last=True)

    def clear(self) -> None:
        for version in self.versions:  # a runner that restarts a whole job leaves several
            self.clear_version(version)
        storage.delete(self.folder)
        storage.delete(self.temporary)
        storage.delete_if_empty(posixpath.dirname(self.folder))

    @property
    def _lock_path(self) -> str:
        return posixpath.join(self.temporary if storage.is_remote(self.output) else self.folder, "lock")

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        if storage.is_remote(self.output):
            make_temporary_folder(self.token)
        os.makedirs(os.path.dirname(self._lock_path), exist_ok=True)
        with open(self._lock_path, "wb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX)
            except OSError:  # on a file system without locks, it would look free
                os.remove(self._lock_path)
            yield

    def _has_free_lock(self) -> bool:
        with contextlib.suppress(OSError), open(self._lock_path, "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return True
        return False

    def _last_beat(self, version: str) -> dict[str, Any] | None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            beat = json.loads(storage.read(posixpath.join(self.folder, version, HEARTBEAT)))
            return {"time": float(beat["time"]), "host": beat["host"]}
        return None


def builds_in(output: str) -> list[Staging]:
    return [
        Staging(output, name) for name in storage.list_names(posixpath.join(output, STAGING)) if _TOKEN.fullmatch(name)
    ]


def running_versions(output: str) -> set[str]:
    """Those that running builds are writing, and those that they build on, which their marks name."""
    names = set()
    for build in builds_in(output):
        for version in filter(build.is_alive, build.versions):
            names.add(version)
            with contextlib.suppress(FileNotFoundError):
                names.add(storage.read(f"{build.folder}/{version}/{MARK}").decode(errors="replace"))
    return names


def sweep(output: str, *, is_dry_run: bool = False) -> list[str]:
    """Clears what dead builds have left, and gives those folders."""
    cleared = []
    for build in builds_in(output):
        versions = build.versions
        dead = [version for version in versions if not build.is_alive(version)]
        # With nothing in it yet, it may be a build that is just starting.
        is_over = dead == versions and (build.has_beaten or bool(dead)) and not build.is_alive()
        cleared += [build.folder] if is_over else [posixpath.join(build.folder, version) for version in dead]
        for version in () if is_dry_run else dead:
            build.clear_version(version)
        if is_over and not is_dry_run and build.has_beaten:
            build.clear()
        elif is_over and not is_dry_run:
            storage.delete_if_empty(build.folder)
    return cleared


@contextlib.contextmanager
def beating(beat: Callable[[], None]) -> Iterator[None]:
    """Beats once a minute for as long as the block takes."""
    done = threading.Event()

    def keep_on() -> None:
        while not done.wait(BEAT_SECONDS):
            with contextlib.suppress(ShardwrightError, OSError):  # the build's own work will say so
                beat()

    (thread := threading.Thread(target=keep_on, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def temporary_folder(token: str) -> str:
    """A graph's folder on this machine's own disk."""
    return os.path.join(tempfile.gettempdir(), f"shardwright-{token}")


def make_temporary_folder(token: str) -> str:
    os.makedirs(folder := temporary_folder(token), 0o700, exist_ok=True)
    if os.lstat(folder).st_uid != os.getuid():  # code and pickles are loaded from it
        raise ShardwrightError(f"{folder} belongs to another user. Set TMPDIR to a folder of your own.")
    return folder
