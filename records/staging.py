"""The folders of builds that are running or have died, and how to tell which is which.

OUTPUT/.staging/TOKEN belongs to one graph, and TOKEN/VERSION to one run of it: a template has many. Scratch lies
there too, or in a folder of the same shape in a temp location, which the heartbeats name.
"""

import contextlib
import hashlib
import itertools
import os
import posixpath
import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from shardwright.records import heartbeat, storage, temporary
from shardwright.records.errors import ShardwrightError
from shardwright.records.heartbeat import Beat
from shardwright.records.manifest import MANIFEST
from shardwright.records.versions import start_time

STAGING, _MARK = ".staging", "started"
_HOUR = 3600
_DAY = 24 * _HOUR  # workers beat only in a task, and a cluster can take long between two
_TOKEN = re.compile(r"[0-9a-f]{16}")
_PROCESS = secrets.token_hex(8)
_last_beats: dict[str, float] = {}  # by version


@dataclass(frozen=True)
class Staging:
    output: str
    token: str
    temp_location: str = ""
    is_local: bool = True
    is_awaited: bool = True
    is_trial: bool = False
    is_dry_run: bool = False

    @property
    def folder(self) -> str:
        """Of the marks and heartbeats, where other builds look for them."""
        return self.work if self.is_dry_run else posixpath.join(self.output, STAGING, self.token)

    @property
    def work(self) -> str:
        """Named for the output too, so that a forged heartbeat cannot point at what is another's."""
        if self.temp_location:
            return posixpath.join(self.temp_location, f"{temporary.PREFIX}{self.token}-{self.output_hash}")
        return posixpath.join(self.output, STAGING, self.token)

    @property
    def output_hash(self) -> str:
        return hashlib.sha256(os.fsencode(self.output)).hexdigest()[:16]

    @property
    def given(self) -> str:
        """Where `write` puts its records."""
        return posixpath.join(self.work, "given")

    @property
    def versions(self) -> list[str]:
        return list(filter(start_time, _names_in(self.folder)))

    def scratch(self, version: str) -> str:
        return posixpath.join(self.work, version, "scratch")

    def version_folder(self, version: str) -> str:
        """Until it is published. An object store cannot rename, so there it is the final one."""
        if storage.is_remote(self.output) and not (self.is_trial or self.is_dry_run):
            return posixpath.join(self.output, version)
        return posixpath.join(self.folder, version, "version")

    def note_path(self, version: str) -> str:
        """Where the outcome is left. The command does not know the version."""
        return posixpath.join(self.folder, "" if self.is_awaited else version, "outcome.json")

    def begin(self, version: str, previous_version: str | None) -> None:
        if self.is_local and self.temp_location:
            temporary.hold(self.work)
        storage.write(self._mark(version), (previous_version or "").encode())
        self._beat_as_worker(version)

    def is_called_off(self, version: str) -> bool:
        return not storage.is_file(self._mark(version))

    @contextlib.contextmanager
    def showing_life(self, version: str) -> Iterator[None]:
        """Around a task."""
        with contextlib.suppress(ShardwrightError, OSError):  # the task's own work will say so
            self._beat_as_worker(version)
        needs_no_beats = self.is_local and self.is_awaited
        with contextlib.nullcontext() if needs_no_beats else heartbeat.beating(lambda: self._beat_as_worker(version)):
            yield

    @contextlib.contextmanager
    def attended(self) -> Iterator[None]:
        """For the command. If the workers are its own, it holds a lock, by which its death is seen at once."""
        try:
            if self.is_local:
                temporary.hold(self.work)
            self._beat_as_command()
            with heartbeat.beating(self._beat_as_command):
                yield
        finally:
            temporary.release(self.work)

    def leftovers(self) -> tuple[str, ...]:
        """The scratch folders of dead builds."""
        builds = _builds_in(self.output)
        return tuple(one.scratch(version) for one in builds for version in one.versions if not one._is_alive(version))

    def sweep(self) -> None:
        with contextlib.suppress(ShardwrightError, OSError):  # what is left is no reason not to build
            if not self.is_dry_run:
                sweep(self.output)
                temporary.sweep()

    def clear_version(self, version: str, *, keeps_work: bool = False) -> None:
        """Deletes all that one run of the graph wrote, but for a version that it finished.

        The run may still be going on. It writes its manifest, and then moves LATEST only if it finds its mark. So the
        mark goes first here, and then the manifest is looked for: one of the two sees what the other did.
        """
        storage.delete(self._mark(version))
        self._delete_unfinished(version)
        if not keeps_work:
            storage.delete(self.scratch(version))
            storage.delete_if_empty(posixpath.dirname(self.scratch(version)))
        # Otherwise its heartbeats stay, by which a sweep finds the work, and whatever a late task writes.
        if not (keeps_work or self.is_awaited or storage.is_file(self.note_path(version))):
            storage.delete(posixpath.join(self.folder, version))

    def tidy(self) -> None:
        """After a run that no command waits for. Another run of the graph may be going on."""
        if self.is_local:
            temporary.delete(temporary.folder_for(self.token))
        if self.is_local and self.temp_location:
            temporary.delete(self.work)
        self._delete_empty_folders()
        if not self.is_dry_run:
            storage.delete_if_empty(self.output)

    def call_off(self) -> None:
        """For a job that may take a while to stop. The heartbeats stay, so that a sweep clears what it still writes."""
        for version in self.versions:
            self.clear_version(version)
        storage.delete(self.given)

    def abandon(self) -> None:
        """Leaves the finished work for the next build, which will find this one dead."""
        if not (versions := self.versions) or self.is_dry_run:
            self.clear()
            return
        for version in versions:
            storage.close_folder(posixpath.join(self.work, version))
            self.clear_version(version, keeps_work=True)
        self._beat_as_command(is_last=True)

    def clear(self) -> None:
        for folder in (self.work, self.folder):
            storage.close_folder(folder)
        self.call_off()
        storage.delete(self.work)
        storage.delete(self.folder)
        self._delete_empty_folders()

    def _mark(self, version: str) -> str:
        """A file that is there for as long as the run may publish."""
        return posixpath.join(self.folder, version, _MARK)

    def _delete_unfinished(self, version: str) -> None:
        storage.delete(posixpath.join(self.folder, version, "version"))
        if storage.is_remote(folder := self.version_folder(version)) and not storage.is_file(f"{folder}/{MANIFEST}"):
            storage.close_folder(folder)
            storage.delete(folder)

    def _delete_empty_folders(self) -> None:
        storage.delete_if_empty(self.work)
        if not self.is_dry_run:
            storage.delete_if_empty(self.folder)
            storage.delete_if_empty(posixpath.dirname(self.folder))

    def _beat_as_command(self, *, is_last: bool = False) -> None:
        heartbeat.write_beat(f"{self.folder}/heartbeat", self.temp_location, is_last=is_last)

    def _beat_as_worker(self, version: str) -> None:
        """Each process has a file of its own, since GCS allows one write a second to an object."""
        if self.is_local and self.is_awaited:  # the command does it for its workers
            return
        if time.time() - _last_beats.get(version, 0) >= heartbeat.BEAT_SECONDS:
            _last_beats[version] = time.time()
            heartbeat.write_beat(f"{self.folder}/{version}/heartbeats/{_PROCESS}-{os.getpid()}", self.temp_location)

    def _command_beat(self) -> Beat | None:
        return heartbeat.read_beat(f"{self.folder}/heartbeat")

    def _worker_beats(self, version: str) -> Iterator[Beat]:
        folder = f"{self.folder}/{version}/heartbeats"
        return filter(None, (heartbeat.read_beat(f"{folder}/{name}") for name in storage.list_names(folder)))

    def _has_worked_within(self, seconds: float, version: str) -> bool:
        started = start_time(version)
        is_young = started is not None and time.time() - started.timestamp() < seconds
        return is_young or any(beat.age < seconds for beat in self._worker_beats(version))

    def _is_alive(self, version: str | None = None) -> bool:
        """Of one run, or with no version, of the command alone."""
        if beat := self._command_beat():
            if beat.is_from_here and temporary.is_abandoned(self.work):
                return False
            if beat.age < _HOUR:
                return True
        return version is not None and not self.is_called_off(version) and self._has_worked_within(_DAY, version)

    def _sweep(self, *, is_dry_run: bool) -> list[str]:
        versions = self.versions
        dead = [version for version in versions if not self._is_alive(version)]
        is_over = self.is_awaited and dead == versions and not self._is_alive()
        if is_dry_run:
            return [self.folder] if is_over else [posixpath.join(self.folder, version) for version in dead]
        if is_over:
            self.clear()
            return [self.folder]
        for version in versions:
            if version in dead:
                self.clear_version(version)
                if not self._may_have_late_tasks(version):
                    storage.delete(posixpath.join(self.folder, version))
                    self._delete_empty_folders()
            elif self.is_called_off(version):
                self._delete_unfinished(version)
        return [posixpath.join(self.folder, version) for version in dead]

    def _may_have_late_tasks(self, version: str) -> bool:
        """Their shards would lie in a folder of the output that nothing else names."""
        folder = self.version_folder(version)
        is_unfinished = storage.is_remote(folder) and not storage.is_file(f"{folder}/{MANIFEST}")
        return is_unfinished and self._has_worked_within(_HOUR, version)


def running_versions(output: str) -> set[str]:
    """Those that running builds are writing, and those that they build on, which their marks name."""
    names = set()
    for build in _builds_in(output):
        for version in filter(build._is_alive, build.versions):
            names.add(version)
            with contextlib.suppress(FileNotFoundError):
                names.add(storage.read(build._mark(version)).decode(errors="replace"))
    return names


def sweep(output: str, *, is_dry_run: bool = False) -> list[str]:
    """Clears what dead builds have left, and gives those folders."""
    return [folder for build in _builds_in(output) for folder in build._sweep(is_dry_run=is_dry_run)]


def _builds_in(output: str) -> Iterator[Staging]:
    for token in filter(_TOKEN.fullmatch, _names_in(posixpath.join(output, STAGING))):
        build = Staging(output, token)
        command = build._command_beat()
        beat = command or next(itertools.chain.from_iterable(map(build._worker_beats, build.versions)), None)
        build = replace(build, is_awaited=command is not None)
        apart = replace(build, temp_location=beat.temp_location if beat else "")
        yield apart if _can_reach(apart.work) else build


def _can_reach(folder: str) -> bool:
    with contextlib.suppress(ShardwrightError, OSError, ValueError):
        return storage.resolve(folder) == folder and not temporary.is_foreign(folder) and storage.is_folder(folder)
    return False


def _names_in(folder: str) -> list[str]:
    """Not those of links, through which a sweep would delete elsewhere."""
    return [name for name in storage.list_names(folder) if not os.path.islink(posixpath.join(folder, name))]
