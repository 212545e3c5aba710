"""The examples in the README and the docs."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import jsonschema
import pytest
import typer
import yaml

from shardwright.pipeline.cli import app
from shardwright.pipeline.flags import parse_options
from shardwright.settings.checking import check_config
from shardwright.settings.json_schema import config_schema
from support import COMMAND, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *languages):
    return [found for found in re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL) if found[0] in languages]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_configs_flags_and_links_are_sound(page):
    for _, text in blocks(page, "yaml"):
        config = {"source": {"format": "jsonl", "path": "a"}, "output": "b"} | yaml.safe_load(text)
        jsonschema.validate(config, config_schema())
        check_config(config)
    commands = typer.main.get_command(app).commands
    for _, text in blocks(page, "sh", "console"):
        for name, rest in re.findall(r"shardwright (\w+)([^#\n]*)", text.replace("\\\n", "")):
            own = {flag for parameter in commands[name].params for flag in parameter.opts}
            words = shlex.split(re.sub(r"[\[\]]", " ", rest))
            others = [word for word in words if word.startswith("--") and word not in own]
            assert not others or (name == "build" and parse_options(others))
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
        assert target.exists() and anchor in (
            "",
            *(re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings),
        )


@pytest.mark.long
def test_the_examples_run(tmp_path):
    """In order, as a reader would. Those that need a cluster, torch or the reader's own data are left out."""
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    environment, code = os.environ | {"PATH": f"{os.path.dirname(COMMAND)}:{os.environ['PATH']}"}, []
    for language, text in blocks(PAGES[0], "yaml", "sh", "python"):
        if language == "yaml":
            (tmp_path / text.split()[1]).write_text(text)
        elif language == "python":
            code.append(text)
        elif "make" not in text:
            for shard in tmp_path.glob("out/boxes/*/*-train.tfrecord-*") if "old/" in text else ():
                (tmp_path / "old").mkdir(exist_ok=True)
                shutil.copy(shard, tmp_path / "old" / f"train-{shard.name[-14:]}")
            subprocess.run(["sh", "-ec", text], cwd=tmp_path, env=environment, check=True)
    for name in ("reading", "commands", "transforms", "recipes"):
        code += (text for _, text in blocks(ROOT / f"docs/{name}.md", "python") if not re.search("gs://|torch", text))
    given = "corpus = [('ab', 1), ('c', 0)]; tokenizer = lambda text: list(text.encode())"
    subprocess.run([sys.executable, "-c", "\n".join([given, *code])], cwd=tmp_path, check=True)
    assert len(code) >= 8
