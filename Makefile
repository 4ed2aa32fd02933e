PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint docs wheel test-live bench bench-store bench-recovery constraints

demo: .venv/.runtime
	$(BIN)/contextsage demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --dist worksteal -rs

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/mkdocs build --strict --quiet

# Installs the built wheel outside the checkout and runs the demo there.
wheel: .venv/.dev
	PYTHON=$(BIN)/python bash .ci/check-wheel

# Downloads a small real model and PyTorch, so CI leaves it out.
test-live: .venv/.dev
	$(INSTALL) --editable '.[live]'
	CONVERSATIONS='$(CONVERSATIONS)' $(BIN)/pytest -m live --force-enable-socket --capture=no tests/live

# CONVERSATIONS: files in OpenAI chat format. NAMESAKE: a Python that has the other `contextsage`.
bench: .venv/.dev
	$(BIN)/python -m benchmarks.compare $(CONVERSATIONS) $(if $(NAMESAKE),--namesake $(NAMESAKE))

bench-store: .venv/.dev
	$(BIN)/python -m benchmarks.store

bench-recovery: .venv/.dev
	$(BIN)/python -m benchmarks.recovery

# Needs uv. The pins hold for every supported Python and platform.
constraints:
	uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header \
		--no-annotate --extra dev --extra postgres --extra prov --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev,postgres,prov]'
	touch $@ .venv/.runtime
