PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

# So that the sources are checked while the core compiles.
MAKEFLAGS += --jobs=2

.PHONY: run demo test loadtest chaos install lint style lock

run: $(INSTALLED)
	@exec $(BIN)/leaderboard serve $(ARGS)

demo: $(INSTALLED)
	@exec $(BIN)/python examples/treasure_hunt.py

test: lint
	$(BIN)/pytest -q --numprocesses 3 --dist worksteal $(ARGS)
	LEADERBOARD_UNCOMPILED=1 $(BIN)/pytest -q --numprocesses 2 -m both_ways

lint: $(INSTALLED) style
	$(BIN)/lint-imports

style: .venv/locked
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

loadtest: $(INSTALLED)
	@$(BIN)/python -m loadtest $(ARGS)

chaos: $(INSTALLED)
	@$(BIN)/python -m chaos $(ARGS)

install: $(INSTALLED)

.venv/locked: requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.lock
	touch $@

# The old build goes first, so that a failed compile cannot leave it standing in for newer sources.
$(INSTALLED): .venv/locked pyproject.toml setup.py $(wildcard leaderboard/core/*.py leaderboard/core/*.pxd)
	@echo "Compiling the core; this takes under a minute"
	rm -f leaderboard/core/_compiled.*
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate pyproject.toml -o requirements.lock
