"""The commands in deploy/ are run, on a small dataset in place of theirs. No scheduler is."""

import re
import shlex
import subprocess

import pytest
import yaml

from support import COMMAND, ROOT

DEPLOY = ROOT / "deploy"


def of_cron():
    *schedule, command = (DEPLOY / "crontab").read_text().splitlines()[-1].split(maxsplit=5)
    assert all(re.fullmatch(r"\*|\d+", field) for field in schedule) and "%" not in command
    return command


def of_kubernetes():
    pod = yaml.safe_load((DEPLOY / "cronjob.yaml").read_text())["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    return " && ".join(shlex.join(one["command"]) for one in (*pod["initContainers"], *pod["containers"]))


def of_airflow():
    commands = re.findall(r'bash_command=f"\{COMMAND\}([^"]*)"', (DEPLOY / "airflow_dag.py").read_text())
    return " && ".join(f"shardwright{command}" for command in commands)


@pytest.mark.long
@pytest.mark.parametrize("read", [of_cron, of_kubernetes, of_airflow])
def test_it_builds_and_then_prunes(project, read):
    project.jsonl([{"x": 1}])
    script = re.sub(r"\S*/boxes\.yaml", str(project.config()), read())
    script = re.sub(r"\S*/sets/boxes", str(project.output), script)
    script, count = re.subn(r"\S*shardwright (?=build|prune)", f"{COMMAND} ", script)
    assert count == 2 and subprocess.run(["sh", "-c", script], capture_output=True).returncode == 0
    assert (project.output / "LATEST").exists()
