PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-slow test-all lint

run: .venv/plain
	$(BIN)/emu run one_hot --shape 4096 --depth 100 --mask 0x0f --trace
	$(BIN)/emu run where --chip MT7004 --shape 1024,1024 --density 0.05 --trace

test: .venv/dev
	$(BIN)/pytest -q -n auto

test-slow: .venv/dev
	$(BIN)/pytest -q -n auto -m 'slow and not exhaustive'

test-all: .venv/dev
	$(BIN)/pytest -q -n auto -m ''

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
