"""Names and values from the data stay text on the terminal, in a config and in a command."""

import logging
import subprocess

import pytest
import yaml

from examples import command, write_records
from shardwright.pipeline.commands import terminal
from shardwright.records import DataError
from shardwright.records.errors import printable
from shardwright.records.quoting import as_word, as_yaml

pytestmark = pytest.mark.long

FORGED = "x\nWarning: forged"
NAMES = [FORGED, "a\rb", "\x1b[2J", "a\u2028b", "a\x85b", "\u202egpj.exe", "\x9b2J", "it's \\n", "a: b, {c} #d", "no"]


def lines(ran):
    """All that was printed, none of which may be forged or hold what a terminal acts on."""
    found = (ran.stdout + ran.stderr).split("\n")
    assert all(line.isprintable() and not line.lstrip("# ").startswith("Warning: forged") for line in found), found
    return found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\nb\r\t\x1b[2J\x7f\x85\x9b", r"a\nb\r\t\x1b[2J\x7f\x85\x9b"),
        ("\u2028\u2029\u202e\u2066\u200f\udcff", r"\u2028\u2029\u202e\u2066\u200f\udcff"),
        *((text, text) for text in ("山田\u3000太郎", "👩\u200d🔬 ❤️ \U0001fae8", "می\u200cروم", "C:\\new")),
    ],
)
def test_what_is_escaped(text, expected):
    assert printable(text) == printable(expected) == expected


def test_an_error_keeps_its_own_lines_and_no_others():
    assert str(DataError("2 gates failed.", f"  {FORGED}")) == "2 gates failed.\n  x\\nWarning: forged"


@pytest.mark.parametrize("name", NAMES)
def test_a_config_reads_a_name_back(name):
    text = as_yaml({name: [name, 1]})
    assert text.isprintable() and yaml.safe_load(text) == {name: [name, 1]}


@pytest.mark.parametrize("name", [*NAMES, "$(date) 猫\n7", "caf\udce9"])
def test_a_shell_reads_a_path_back(name):
    printed = subprocess.run(["bash", "-c", f"printf %s {as_word(name)}"], capture_output=True).stdout
    assert as_word(name).isprintable() and printed.decode(errors="surrogateescape") == name


def test_a_column_is_one_line_of_the_summary(project):
    project.jsonl([{FORGED: 1, "名前": 2}])
    printed = lines(command("build", project.config(), "--direct_num_workers=1"))
    assert [line.split("  ")[1] for line in printed if "int64" in line] == ["x\\nWarning: forged", "名前"]


def test_an_error_and_a_warning_cannot_be_forged(project):
    project.jsonl([{FORGED: FORGED}], f"{FORGED}.jsonl")
    config = project.config(path=f"{FORGED}.jsonl", features={FORGED: "int8"})
    refused = command("build", config, "--direct_num_workers=1")
    assert refused.exit_code == 1 and any("x\\nWarning: forged.jsonl, line 1" in line for line in lines(refused))
    write_records(project.path("files/a.tfrecord"), [{"x": 1}])
    project.write(f"files/{FORGED}", "text")
    assert "Warning: Left out, as unfinished or no TFRecord files: x\\nWarning: forged" in lines(
        command("validate", project.folder / "files")
    )


@pytest.mark.parametrize("words", ["validate", "inspect --show 1", "inspect --code", "inspect --schema"])
def test_keys_and_values_of_other_tools_files(project, words):
    record = {name: name for name in NAMES} | {f"{FORGED}2": [1, 2], f"{FORGED}2_shape": [2]}
    path = write_records(project.path(f"{FORGED}.tfrecord"), [record])
    ran = command(*words.split(), path)
    assert ran.exit_code == 0 and lines(ran)
    if "--schema" in words:
        assert yaml.safe_load(ran.stdout)["features"].keys() == {*NAMES, f"{FORGED}2"}


def test_init_and_the_history(project):
    project.jsonl([dict.fromkeys(NAMES, 1)], f"{FORGED}/{FORGED}.jsonl")
    config = project.folder / "made.yaml"
    lines(command("init", project.folder / FORGED, "--output", config))
    assert all(map(str.isprintable, config.read_text().split("\n")))
    assert yaml.safe_load(config.read_text())["source"]["path"] == f"{FORGED}/{FORGED}.jsonl"
    root = project.folder / f"out {FORGED}"
    built = [project.build(path=f"{FORGED}/*.jsonl", exclude=[name], output=root.name) for name in NAMES[:2]]
    assert any("x\\nWarning: forged" in line for line in lines(command("diff", built[0].folder, root))[2:])
    for words in (["versions"], ["rollback"], ["prune", "--keep", 1], ["report", "--output", config.parent]):
        assert lines(command(words[0], root, *words[1:]))[0]


def test_no_line_of_a_log_passes_for_another_entry(capsys):
    terminal._ToStderr().emit(logging.makeLogRecord({"msg": "Cannot read %s", "args": (f"\x1b[2J{FORGED}",)}))
    assert capsys.readouterr().err == "Cannot read \\x1b[2Jx\n  | Warning: forged\n"
