PYTHON ?= python3
BIN := .venv/bin
# Neighbouring tests share kernels, so each worker takes a run of them and few are compiled twice.
PYTEST := $(BIN)/pytest -q -n auto --dist worksteal

# Many tests start Python, which would compile all of emu's sources each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-all lint

run: .venv/plain
	$(BIN)/emu run one_hot --shape 4096 --depth 100 --mask 0x0f --trace
	$(BIN)/emu run where --chip MT7004 --shape 1024,1024 --density 0.05 --trace

test: .venv/dev
	$(PYTEST)

test-slow: .venv/dev
	$(PYTEST) -m 'slow and not exhaustive'

test-all: .venv/dev
	$(PYTEST) -m ''

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/plain: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/plain
