PYTHON ?= python3
VENV ?= .venv
SHARED ?= ../shared
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/.has-demo
	$(BIN)/corrkernel demo --force

test: $(VENV)/.has-test
	$(BIN)/pytest -q -n 2

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.has-bench
	for script in benchmarks/[a-z]*.py; do $(BIN)/python $$script --shared $(SHARED) || exit 1; done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
