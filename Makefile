PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test test-newest test-lowest lint docs wheel test-models test-live bench bench-findings bench-meaning bench-store bench-recovery bench-logs bench-explorer bench-scanner constraints

demo: .venv/.runtime
	$(BIN)/contextsage demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --dist worksteal -rs

# The core tests on the newest supported Python, and with the lowest declared dependencies.
test-newest test-lowest: test-%: .venv/.dev
	bash .ci/test-core $*

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/mkdocs build --strict

# Installs the built wheel outside the checkout and runs the demo there.
wheel: .venv/.dev
	PYTHON=$(BIN)/python bash .ci/check-wheel

# The local checker and reranker with small real models, which are downloaded before the tests start.
test-models: .venv-models/.installed
	.venv-models/bin/python -m tests.live.entailment_model
	HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1 .venv-models/bin/pytest -m models -rs tests/live

# Downloads a small real model and PyTorch, so CI leaves it out.
test-live: .venv/.dev
	$(INSTALL) --editable '.[live]'
	CONVERSATIONS='$(CONVERSATIONS)' $(BIN)/pytest -m live --force-enable-socket --capture=no \
		--timeout=3600 tests/live

# CONVERSATIONS: files in OpenAI chat format. NAMESAKE: a Python that has the other `contextsage`.
bench: .venv/.dev
	$(BIN)/python -m benchmarks.compare $(CONVERSATIONS) $(if $(NAMESAKE),--namesake $(NAMESAKE))

# COMPACTIONS: a file of real summaries, as benchmarks/real_summaries.py describes. It is optional.
bench-meaning: .venv/.dev
	$(BIN)/python -m benchmarks.meaning contextsage $(CONVERSATIONS)
	$(BIN)/python -m benchmarks.meaning langchain $(CONVERSATIONS)
	$(if $(COMPACTIONS),$(BIN)/python -m benchmarks.real_summaries $(COMPACTIONS))
	$(BIN)/python -m benchmarks.endurance $(CONVERSATIONS)

# SUMMARIES: a file as benchmarks/findings.py describes. OPTIONS: that script's other arguments.
bench-findings: .venv-models/.installed
	.venv-models/bin/python -m benchmarks.findings $(SUMMARIES) $(OPTIONS)

bench-store: .venv/.dev
	$(BIN)/python -m benchmarks.store

bench-recovery: .venv/.dev
	$(BIN)/python -m benchmarks.recovery

# LOGS: files or folders with coding agents' logs. Without them, it writes its own.
bench-logs: .venv/.dev
	$(BIN)/python -m benchmarks.logs $(LOGS)

bench-explorer: .venv/.dev
	$(BIN)/python -m benchmarks.explorer

bench-scanner: .venv/.dev
	$(BIN)/python -m benchmarks.scanner

# Needs uv. The pins hold for every supported Python and platform. The extras are resolved together
# because they share packages: a provider's client and transformers both need tokenizers.
constraints:
	uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header \
		--no-annotate --extra dev --extra dev-server --extra postgres --extra prov \
		--extra models --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev,dev-server,postgres,prov]'
	touch $@ .venv/.runtime

# PyTorch stays out of .venv, so that the other tests show that nothing else needs it.
.venv-models/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-models
	.venv-models/bin/python -m pip install --quiet --disable-pip-version-check \
		--constraint constraints.txt --editable '.[dev,postgres,models]'
	touch $@
