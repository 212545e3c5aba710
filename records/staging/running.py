"""What a running build does to its own staging folders."""

import contextlib
import os
import posixpath
import secrets
import time
from collections.abc import Iterator

from shardwright.records import storage, temporary
from shardwright.records.errors import ShardwrightError
from shardwright.records.staging import heartbeat, sweeping
from shardwright.records.staging.folders import Folders

_PROCESS = secrets.token_hex(8)
_last_beats: dict[str, float] = {}  # by version


class Staging(Folders):
    def begin(self, version: str, previous_version: str | None) -> None:
        if self.is_local and self.temp_location:
            temporary.hold(self.work)
        storage.write(self.mark(version), (previous_version or "").encode())
        self._beat_as_worker(version)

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
        builds = sweeping.builds_in(self.output)
        return tuple(build.scratch(version) for build in builds for version in sweeping.dead_versions(build))

    def sweep(self) -> None:
        with contextlib.suppress(ShardwrightError, OSError):  # what is left is no reason not to build
            if not self.is_dry_run:
                sweeping.sweep(self.output)
                temporary.sweep()

    def tidy(self) -> None:
        """After a run that no command waits for. Another run of the graph may be going on."""
        if self.is_local:
            temporary.delete(temporary.folder_for(self.token))
        if self.is_local and self.temp_location:
            temporary.delete(self.work)
        self.delete_empty_folders()
        if not self.is_dry_run:
            storage.delete_if_empty(self.output)

    def abandon(self) -> None:
        """Leaves the finished work for the next build, which will find this one dead."""
        if not (versions := self.versions) or self.is_dry_run:
            self.clear()
            return
        for version in versions:
            storage.close_folder(posixpath.join(self.work, version))
            self.clear_version(version, keeps_work=True)
        self._beat_as_command(is_last=True)

    def _beat_as_command(self, *, is_last: bool = False) -> None:
        heartbeat.write_beat(self.command_heartbeat, self.temp_location, is_last=is_last)

    def _beat_as_worker(self, version: str) -> None:
        """Each process has a file of its own, since GCS allows one write a second to an object."""
        if self.is_local and self.is_awaited:  # the command does it for its workers
            return
        if time.time() - _last_beats.get(version, 0) >= heartbeat.BEAT_SECONDS:
            _last_beats[version] = time.time()
            heartbeat.write_beat(f"{self.worker_heartbeats(version)}/{_PROCESS}-{os.getpid()}", self.temp_location)
