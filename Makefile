# Each target makes its own virtual environment in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow extras lint

demo: .venv/has-mpich
	$(BIN)/calibkit run workflows/flux_tower/study.toml --out out/demo

test: .venv/has-mpich .venv/has-test
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest -n auto --maxprocesses 4 -m "not slow"

test-slow: .venv/has-mpich .venv/has-test extras
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest -n auto --maxprocesses 4 -m slow

extras: .venv/has-chaospy .venv/has-gpy .venv/has-geophysics .venv/has-netcdf

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Installs the project with one extra.
.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
