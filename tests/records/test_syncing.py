"""What a power cut and a full disk leave of a dataset."""

import errno
import os
import pickle
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from shardwright.inspection.history.rollback import release, roll_back
from shardwright.records import storage
from support import COMMAND


@pytest.fixture
def events(monkeypatch):
    """Each sync and rename, with the inode that it was of. A rename has its new name too."""
    seen, fsync, replace = [], os.fsync, os.replace

    def recording_replace(source, target):
        seen.append((os.path.basename(target), os.stat(source).st_ino))
        replace(source, target)

    monkeypatch.setattr(os, "fsync", lambda number: (fsync(number), seen.append(("sync", os.fstat(number).st_ino))))
    monkeypatch.setattr(os, "replace", recording_replace)
    return seen


def synced_and_renamed(path):
    return [("sync", path.stat().st_ino), (path.name, path.stat().st_ino), ("sync", path.parent.stat().st_ino)]


def test_a_version_is_on_the_disk_before_latest_names_it(project, events):
    project.jsonl([{"x": number} for number in range(10)])
    version = Path(project.build(num_shards=2).result.path)
    moved = events.index((version.name, version.stat().st_ino))
    synced = sorted(inode for what, inode in events[:moved] if what == "sync")
    assert synced == sorted(path.stat().st_ino for path in (version, *version.rglob("*")))  # and no scratch file
    later = [event for event in events[moved:] if event[0] in ("sync", "LATEST")]
    assert later == [("sync", project.output.stat().st_ino), *synced_and_renamed(project.output / "LATEST")]


def test_a_rollback_is_on_the_disk_with_its_hold_first(project, events):
    for number in range(2):
        project.jsonl([{"x": number}])
        project.build()
    events.clear()
    roll_back(project.output)
    names = ("WITHDRAWN", "HOLD", "LATEST")
    assert events == [event for name in names for event in synced_and_renamed(project.output / name)]
    events.clear()
    release(project.output)
    assert events == [("sync", project.output.stat().st_ino)]


def test_a_version_that_cannot_be_synced_is_not_moved(tmp_path, monkeypatch):
    def fail(number):
        raise OSError(code, os.strerror(code))

    storage.write(f"{tmp_path}/new/shard", b"1")
    monkeypatch.setattr(os, "fsync", fail)
    code = errno.EIO
    with pytest.raises(OSError, match=r"Input/output error.*new/shard"):
        storage.move_folder(f"{tmp_path}/new", f"{tmp_path}/version", last="shard")
    assert os.listdir(tmp_path) == ["new"]
    code = errno.EINVAL  # a file system that has no such call
    storage.move_folder(f"{tmp_path}/new", f"{tmp_path}/version", last="shard")
    assert os.listdir(tmp_path) == ["version"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs sync_file_range")
def test_an_early_start_leaves_no_file_open(tmp_path):
    storage.write(path := f"{tmp_path}/shard", b"1")
    threads, files = set(threading.enumerate()), set(os.listdir("/proc/self/fd"))
    with open(path, "ab") as stream:
        assert storage.start_sync(stream) == 1
    for thread in set(threading.enumerate()) - threads:
        thread.join()
    assert set(os.listdir("/proc/self/fd")) <= files


@pytest.mark.parametrize(("code", "remedy"), [(errno.ENOSPC, "Free some space"), (errno.EDQUOT, "your quota")])
def test_a_lack_of_room_names_the_file_and_the_remedy(tmp_path, code, remedy):
    with pytest.raises(OSError) as raised, storage.create(f"{tmp_path}/outer"), storage.create(f"{tmp_path}/inner"):
        raise OSError(code, os.strerror(code))
    error = pickle.loads(pickle.dumps(raised.value))  # as from a worker
    assert str(error).startswith(f"{tmp_path}/inner cannot be written: {os.strerror(code)} (the disk mounted at /")
    assert remedy in str(error) and error.errno == code and not os.listdir(tmp_path)


@pytest.mark.long
def test_a_disk_with_no_free_block_is_named_and_can_be_rolled_back(project):
    own_mounts = ["unshare", "--map-root-user", "--mount"]
    probe = [*own_mounts, "mount", "-t", "tmpfs", "none", project.folder]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    names = []
    for number in range(3):
        project.jsonl([{"x": number}])
        names.append(project.build().result.version)
    script = """
        mkdir disk && mount -t tmpfs -o size=2m none disk && cp -r out disk || exit 9
        cat /dev/zero > disk/rest 2> /dev/null
        "$0" report disk/out --output disk/report.html
        "$0" rollback disk/out && cp -r disk/out after
    """
    ran = subprocess.run([*own_mounts, "sh", "-c", script, COMMAND], cwd=project.folder, capture_output=True, text=True)
    disk, after = project.folder / "disk", project.folder / "after"
    assert ran.returncode == 0, ran.stderr
    assert f"{disk}/report.html cannot be written: No space left on device (the disk mounted at {disk})" in ran.stderr
    assert (after / "LATEST").read_text() == f"{names[1]}\n" and (after / "HOLD").is_file()
    roll_back(after, names[0])
    assert (after / "WITHDRAWN").read_text().split() == names[1:]
    assert sorted(os.listdir(after)) == [*names, "HOLD", "LATEST", "WITHDRAWN"]
