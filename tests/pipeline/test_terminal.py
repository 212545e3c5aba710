"""Progress, logs, help and completion."""

import contextlib
import os
import pty
import re
import subprocess
import time

import pytest
import typer

from examples import command
from shardwright.inspection import meter
from shardwright.pipeline.cli import app
from shardwright.pipeline.commands import display
from support import COMMAND, shardwright

pytestmark = pytest.mark.long

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        (meter.Stage("Encoding", 0, 400, 100, 30_000), "Encoding: 25%, 30,000 records, 3,000/s, 00:30 left"),
        (meter.Stage("Running on flink", -3600), "Running on flink: 1:00:10 so far"),
    ],
)
def test_a_line_of_progress(stage, expected):
    assert display.describe(stage, now=10) == expected


def test_each_stage_counts_its_records_and_reaches_its_total(project, small_ranges, monkeypatch):
    ends, advance = {}, meter.advance

    def note(*arguments):
        advance(*arguments)
        ends[arguments[0]] = meter.current()

    monkeypatch.setattr(meter, "advance", note)
    meter.reset()
    project.jsonl({"x": [n] * 9} for n in range(300))
    shard = project.build(num_shards=1).shards()[0]
    command("repair", shard, "--output", project.folder / "mended")
    for path in (project.output, project.folder / "mended"):
        ends.pop("Checking", None)
        command("validate", path)
        for name in ("Encoding", "Writing shards", "Validating", "Copying sound records", "Checking"):
            assert ends[name].records == 300 and ends[name].done == ends[name].total > 0, name


def test_a_log_gets_plain_lines(monkeypatch, capsys):
    monkeypatch.setattr(display, "LOG_SECONDS", 0.01)
    logged = ""
    with display.showing_progress():
        meter.advance("Encoding", 5, 7)
        for _ in range(3000):
            time.sleep(0.01)
            if (logged := logged + capsys.readouterr().err).count("Encoding") > 1:
                break
    assert re.fullmatch(r"(Starting\n)*(Encoding: 7 records, [\d,]+/s, \d\d:\d\d so far\n?){2,}", logged)


def test_a_terminal_gets_a_live_line_and_stdout_stays_clean(project):
    project.jsonl([{"x": 1}])
    project.write("slow.py", "import time\ndef wait(record):\n    time.sleep(2)\n    return record")
    ours, theirs = pty.openpty()
    words, drawn = [COMMAND, "build", project.config(preprocess="slow:wait"), "--json"], b""
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # as which a terminal ends
            while part := os.read(ours, 4096):
                drawn += part
        assert process.stdout.read().startswith(b'{"version"')
    os.close(ours)
    assert b"Finding the schema" in drawn and b"\r\x1b[2K" in drawn


def test_noise_comes_only_with_verbose(project):
    project.jsonl([{"x": 1}])
    quiet = shardwright("build", project.config(), env={k: v for k, v in os.environ.items() if "TF_" not in k})
    assert (quiet.returncode, quiet.stderr) == (0, "")
    assert "report.html" in quiet.stdout
    loud = shardwright("build", project.config(), "--full", "--verbose")
    assert loud.returncode == 0 and "INFO" in loud.stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_whose_flags_exist(name):
    examples = re.findall(rf"\n +shardwright {name} (.*)", command(name, "--help").stdout)
    own = {flag for parameter in COMMANDS[name].params for flag in parameter.opts} | {"--runner", "--flink_master"}
    assert examples and set(re.findall(r"--[\w-]+", " ".join(examples))) <= own


def test_version():
    assert re.fullmatch(r"shardwright \d+\.\d+\.\d+\n", command("--version").stdout)


@pytest.mark.parametrize(("typed", "expected"), [("va", "validate"), ("build a.yaml --dr", "--dry-run")])
def test_completion_in_bash(typed, expected):
    script = f"""eval "$({COMMAND} --show-completion)"
    COMP_WORDS=(shardwright {typed}); COMP_CWORD={len(typed.split())}
    _shardwright_completion {COMMAND}; echo "${{COMPREPLY[@]}}" """
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout.split() == [expected]
