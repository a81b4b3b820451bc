PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q
# Most live tests wait for a minute to turn, so several hosts share a core well. Those marked
# `alone` load the machine, and would upset the others' timing.
HOSTS ?= $(shell $(BIN)/python -m tests.live.capacity)
SIDE_BY_SIDE = -n $(HOSTS) --dist loadgroup --no-loadscope-reorder
UBUNTU ?= .venv/ubuntu
TESTS ?= --ignore tests/live -m 'not slow'

.PHONY: demo test lint unit unit-ubuntu live prepare deb deb-proofs sweep simulate soak bench bench-usual clean

demo: .venv/runtime
	@examples/demo $(BIN)

test: .venv/dev
	$(MAKE) --no-print-directory -j2 lint prepare
	$(PYTEST) $(SIDE_BY_SIDE) -m 'not repeat'

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Installs nothing on the machine: a test that lacks a program is skipped, and says so.
unit: export JOSH_TESTS_INSTALL = no
unit: .venv/dev
	$(PYTEST) -n 4 --ignore tests/live -m 'not slow'

# With Ubuntu 24.04's Python and libraries, on SQLite 3.34. It needs micromamba.
unit-ubuntu: export JOSH_TESTS_INSTALL = no
unit-ubuntu: .venv/dev
	$(BIN)/python -m tests.packaging.ubuntu $(UBUNTU)
	$(UBUNTU)/bin/pytest -q -n 4 $(TESTS)

live: prepare
	$(BIN)/python -m tests.prepare --testing
	$(PYTEST) tests/live $(SIDE_BY_SIDE) -m 'not alone'
	$(PYTEST) tests/live -m alone
	$(PYTEST) -n 4 --ignore tests/live -m repeat

prepare: .venv/dev
	$(BIN)/python -m tests.prepare

deb:
	@packaging/build-deb

# Too slow for every change: autopkgtest, each Debian's own build and lintian, and Ansible.
deb-proofs: prepare
	$(PYTEST) -n 2 tests/packaging/proofs.py

sweep: .venv/dev
	$(BIN)/python -m tests.schedule.sweep

# A million ticks, or TICKS=N, of WORLD=host, operations, freshness or cluster.
# SEED=N alone replays that seed.
simulate: .venv/dev
	$(BIN)/python -m tests.simulation $(if $(WORLD),--world $(WORLD)) \
		$(if $(TICKS),--ticks $(TICKS)) $(if $(SEED),--seed $(SEED))

soak: prepare
	$(BIN)/python -m tests.soak $(if $(SETUP),--setup $(SETUP)) \
		$(if $(MINUTES),--minutes $(MINUTES)) $(if $(SEED),--seed $(SEED))

bench: .venv/dev
	@$(BIN)/python -m benchmarks $(BENCH)

bench-usual: .venv/dev
	@$(BIN)/python -m benchmarks.usual $(CSV)

clean:
	rm -rf .venv .demo dist build *.egg-info .*_cache .hypothesis

.venv/runtime: pyproject.toml
	$(PYTHON) -m venv .venv || { [ "$$JOSH_TESTS_INSTALL" != no ] \
		&& packaging/apt-get install python3-venv && $(PYTHON) -m venv .venv; }
	$(BIN)/pip install --quiet --no-cache-dir --editable .
	touch $@

.venv/dev: .venv/runtime
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
