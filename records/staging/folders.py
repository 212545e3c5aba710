"""Where one build keeps its files, and how they are cleared."""

import hashlib
import os
import posixpath
from dataclasses import dataclass

from shardwright.records import storage, temporary
from shardwright.records.manifest import MANIFEST
from shardwright.records.versions import start_time

STAGING = ".staging"


@dataclass(frozen=True)
class Folders:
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
        return list(filter(start_time, names_in(self.folder)))

    @property
    def command_heartbeat(self) -> str:
        return posixpath.join(self.folder, "heartbeat")

    def worker_heartbeats(self, version: str) -> str:
        return posixpath.join(self.folder, version, "heartbeats")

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

    def mark(self, version: str) -> str:
        """A file that is there for as long as the run may publish."""
        return posixpath.join(self.folder, version, "started")

    def is_called_off(self, version: str) -> bool:
        return not storage.is_file(self.mark(version))

    def is_unfinished_in_store(self, version: str) -> bool:
        """Whether its shards go to an object store, and have no manifest there."""
        return storage.is_remote(folder := self.version_folder(version)) and not storage.is_file(f"{folder}/{MANIFEST}")

    def clear_version(self, version: str, *, keeps_work: bool = False) -> None:
        """Deletes all that one run of the graph wrote, but for a version that it finished.

        The run may still be going on. It writes its manifest, and then moves LATEST only if it finds its mark. So the
        mark goes first here, and then the manifest is looked for: one of the two sees what the other did.
        """
        storage.delete(self.mark(version))
        self.delete_unfinished(version)
        if not keeps_work:
            storage.delete(self.scratch(version))
            storage.delete_if_empty(posixpath.dirname(self.scratch(version)))
        # Otherwise its heartbeats stay, by which a sweep finds the work, and whatever a late task writes.
        if not (keeps_work or self.is_awaited or storage.is_file(self.note_path(version))):
            storage.delete(posixpath.join(self.folder, version))

    def call_off(self) -> None:
        """For a job that may take a while to stop. The heartbeats stay, so that a sweep clears what it still writes."""
        for version in self.versions:
            self.clear_version(version)
        storage.delete(self.given)

    def clear(self) -> None:
        for folder in (self.work, self.folder):
            storage.close_folder(folder)
        self.call_off()
        storage.delete(self.work)
        storage.delete(self.folder)
        self.delete_empty_folders()

    def delete_unfinished(self, version: str) -> None:
        storage.delete(posixpath.join(self.folder, version, "version"))
        if self.is_unfinished_in_store(version):
            storage.close_folder(self.version_folder(version))
            storage.delete(self.version_folder(version))

    def delete_empty_folders(self) -> None:
        storage.delete_if_empty(self.work)
        if not self.is_dry_run:
            storage.delete_if_empty(self.folder)
            storage.delete_if_empty(posixpath.dirname(self.folder))


def names_in(folder: str) -> list[str]:
    """Not those of links, through which a sweep would delete elsewhere."""
    return [name for name in storage.list_names(folder) if not os.path.islink(posixpath.join(folder, name))]
