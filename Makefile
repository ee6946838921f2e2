PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 2 --dist worksteal

.PHONY: demo test quick test-full lint lab docs bench fuzz stress guards

demo: .venv/.product  ## Back up, plan, apply and roll back a copy of a sample state.
	PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/demo.sh

test: lab  ## Every test that CI runs, against real binaries and servers.
	$(PYTEST)

quick: .venv/.tools  ## The tests that need no binary and no server.
	$(PYTEST) -m 'not slow and not full'

test-full: .venv/.tools  ## The tests that need the 1.3 GB aws provider, are very long, or repeat others.
	$(BIN)/python tests/lab/programs.py --full
	$(PYTEST) -m full

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lab: .venv/.tools
	$(BIN)/python tests/lab/programs.py

docs: .venv/.tools  ## Regenerate the command reference, the README's picture and the pages' output.
	PYTHONPATH=tests $(BIN)/python -m lab.generate_docs

bench: .venv/.tools
	$(BIN)/python tests/lab/programs.py --full
	PYTHONPATH=tests $(BIN)/python -m proof.bench

fuzz: .venv/.tools  ## Every parser at once, for SECONDS; ten minutes by default.
	$(BIN)/pip install -q atheris
	PYTHONPATH=tests $(BIN)/python -m proof.fuzz $(SECONDS)

stress: lab
	$(PYTEST) -m stress tests/proof/stress.py -rP

guards: lab  ## Switch off each guard in turn, and see its test fail.
	PYTHONPATH=tests $(BIN)/python -m proof.guards

.venv/.product: pyproject.toml requirements-dev.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-compile -c requirements-dev.txt -e .
	touch $@

.venv/.tools: .venv/.product
	$(BIN)/pip install -q --no-compile -r requirements-dev.txt
	touch $@
