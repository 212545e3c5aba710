"""A Flex Template's entry point. Dataflow gives it the parameters of metadata.json, and Beam's flags."""

import argparse
import json
import sys

from shardwright.pipeline.cli import main

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--config", required=True)
parser.add_argument("--source_path")
parser.add_argument("--output")
given, flags = parser.parse_known_args()
overrides = {"source.path": given.source_path, "output": given.output}
sys.argv[1:] = ["build", given.config, *(f"--set={key}={json.dumps(v)}" for key, v in overrides.items() if v), *flags]
main()
