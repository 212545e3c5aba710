PYTHON ?= $(shell command -v python3.11 || echo python3)
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/ready
SERVICES := build/services
PARTS := pipeline transforms builder sources columns settings inspection records

.PHONY: demo test test-long test-runners test-install fuzz lint docs bench clean

demo: $(READY)
	$(BIN)/python configs/demo.py

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not long"

# What takes seconds a test (commands, rebuilds, kills, a browser, public data, random damage), and the tables of inputs.
# PyTorch comes through micromamba. Without that, its tests skip, or fail in CI.
test-long: $(READY) build/writers/ready $(if $(shell command -v micromamba),build/torch/ready)
	$(BIN)/pytest -q -n 2 --dist worksteal -m long

# Needs Java 17, Maven and micromamba. The tests start each server on loopback, and stop it.
test-runners: $(VENV)/ready-for-runners $(SERVICES)/flink/ready $(SERVICES)/minio/ready
	$(BIN)/pytest -q -n 2 --dist loadfile tests/runners

# The reader is installed from a wheel, an sdist and a git URL. The whole product is from any of those in FROM, or a wheel.
test-install:
	PYTHON=$(PYTHON) tests/install.sh $(FROM)

fuzz: $(READY)
	$(BIN)/python tests/fuzzing.py 300 $(TARGETS)

# mypy and import-linter cannot follow the editable install's mapping of folders, so they read them through links.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing/shardwright
	for part in $(PARTS); do ln -sfn ../../../$$part build/typing/shardwright/$$part; done
	PYTHONPATH=build/typing $(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy
	$(BIN)/mypy benchmarks configs deploy/dataflow docs/reference

docs: $(READY)
	$(BIN)/shardwright schema > pipeline/config.schema.json
	$(BIN)/python docs/reference/generate.py

# About 25 minutes, once its inputs exist. ROUNDS="arrays load" only prints those; with --update it saves them too.
bench: $(READY)
	$(BIN)/python benchmarks/run.py $(ROUNDS)

clean:
	rm -rf $(VENV) build out *.egg-info

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@# Tests use one module of Model Garden, which needs none of its many dependencies.
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps --no-compile tf-models-official
	touch $@

$(VENV)/ready-for-runners: $(READY)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[aws,gcp]' gcp-storage-emulator
	touch $@

build/writers/ready: tests/writers.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-deps --no-compile --requirement $<
	touch $@

# A trainer's environment: PyTorch and the reader alone. This build is a download of 180 MB, where pip's brings gigabytes of CUDA.
build/torch/ready: records/pyproject.toml constraints.txt | $(READY)
	rm -rf $(@D)
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --channel conda-forge 'pytorch-cpu=2.10' nomkl pip \
		python=$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_python_version())')
	$(@D)/bin/pip install --quiet --root-user-action ignore --constraint constraints.txt ./records
	touch $@

# tests/runners/flink_cluster.py gives the reason for this folder's name.
$(SERVICES)/flink/ready: tests/runners/pom.xml
	rm -rf $(@D)
	mvn --quiet --batch-mode --file $< -Dmaven.artifact.threads=16 dependency:copy-dependencies \
		-DoutputDirectory=$(abspath $(@D))/gradle/wrapper
	touch $@

$(SERVICES)/minio/ready:
	rm -rf $(@D)
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --channel conda-forge minio-server
	touch $@
