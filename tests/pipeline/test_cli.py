import contextlib
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from support import COMMAND, shardwright

pytestmark = pytest.mark.long


def test_build_and_validate_print_json_and_nothing_else(project):
    project.jsonl([{"x": 1}, {"x": 2}])
    project.write("pipeline.py", "raise SystemExit('the working folder shadows a module')")
    project.write("random.py", "raise SystemExit('the working folder shadows a module')")
    built = shardwright(
        "build", project.config().name, "--json", "--full", "--runner", "DirectRunner", cwd=project.folder
    )
    assert (built.returncode, built.stderr) == (0, "")
    result = json.loads(built.stdout)
    assert result["path"] == str(project.output / result["version"])
    assert (result["records"], result["rejected"], result["shards"]) == ({"train": 2}, 0, {"written": 1, "reused": 0})

    shard = next(Path(result["path"]).glob("*.tfrecord-*"))
    shard.write_bytes(shard.read_bytes()[:-1])
    checked = shardwright("validate", project.output, "--json")
    verdict = json.loads(checked.stdout)
    assert (checked.returncode, verdict["ok"], verdict["records"]) == (1, False, 1)
    assert verdict["problems"][0].keys() == {"file", "record", "offset", "feature", "message", "count"}


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        (["build", "config.json"], 1, "x has the value '\\x1b[2J'"),
        (["build", "absent.yaml"], 2, "no config file"),
        (["build", "config.json", "--jsno"], 2, "Did you mean --json?"),
        (["build", "config.json", "--runner=Nonsense"], 2, "cannot start this runner"),
        (["build", "config.json", "--set", "output=data.jsonl"], 2, "which is a file"),
        (["validate", "absent"], 2, "absent matches no file"),
    ],
)
def test_a_mistake_gets_a_status_and_no_traceback(project, arguments, status, expected):
    project.jsonl([{"x": "\x1b[2J"}])
    project.config(features={"x": "int8"})
    finished = shardwright(*arguments, cwd=project.folder)
    assert (finished.returncode, finished.stdout) == (status, "")
    assert expected in finished.stderr
    assert "Traceback" not in finished.stderr


def internet_sockets(pid):
    """The TCP and UDP sockets of a process and its children."""
    found = set()
    with contextlib.suppress(OSError):
        links = set()
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                links.add(os.readlink(descriptor))
        for table in Path(f"/proc/{pid}/net").glob("[tu][cd]p*"):
            rows = (line.split() for line in table.read_text().splitlines()[1:])
            found |= {row[1] for row in rows if f"socket:[{row[9]}]" in links}
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            found.update(*map(internet_sockets, children.read_text().split()))
    return found


@pytest.mark.skipif(not Path("/proc/self/net").exists(), reason="needs Linux's /proc")
def test_a_local_build_needs_no_network_and_opens_no_port(project):
    import socket

    with socket.create_server(("127.0.0.1", 0)):
        assert internet_sockets(os.getpid()), "the probe must be able to see a socket"
    cut_off = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*cut_off, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace")
    project.jsonl([{"x": 1}])
    flags = ["--runner=DirectRunner", "--direct_num_workers=2", "--direct_running_mode=multi_processing"]
    seen = set()
    with subprocess.Popen([*cut_off, COMMAND, "build", project.config(), *flags]) as process:
        while process.poll() is None:
            seen |= internet_sockets(process.pid)
            time.sleep(0.02)
    assert (process.returncode, seen) == (0, set())
