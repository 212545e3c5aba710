PYTHON ?= $(shell command -v python3.11 || echo python3)
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/ready

.PHONY: demo test lint bench clean

demo: $(READY)
	$(BIN)/python configs/demo.py

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist worksteal

# mypy cannot follow the editable install's mapping of folders, so it reads them through links.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing/shardwright
	for part in pipeline transforms records; do ln -sfn ../../../$$part build/typing/shardwright/$$part; done
	$(BIN)/mypy
	$(BIN)/mypy benchmarks configs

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
