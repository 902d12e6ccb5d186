# PYTHON makes the virtual environment VENV; every target then uses that environment.
VENV ?= .venv
NEW_ENOUGH := import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11; do \
	$$name -c '$(NEW_ENOUGH)' 2>/dev/null && break; name=python3; done; echo $$name)

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check \
	--constraint requirements-dev.txt --editable

.PHONY: compiled demo test lint docs stubs bench scale soak fuzz check-install

demo: $(VENV)/.installed
	$(BIN)/yukta run examples/invoices.py

# Else, under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile it all anew.
compiled: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q yukta yukta_http plugins tests

test: compiled
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python scripts/write_stubs.py --check
	$(BIN)/mypy
	$(BIN)/mypy yukta/aio.py yukta/blocking.py  # which their stubs hide from the first run
	$(BIN)/mypy tests/types/usage.py  # what users of the public types must be told
	$(BIN)/lint-imports

docs: $(VENV)/.installed-dev
	$(BIN)/python docs/generate.py

stubs: $(VENV)/.installed-dev
	$(BIN)/python scripts/write_stubs.py

bench: compiled
	$(BIN)/python -m tests.benchmarks $(ARGS)

scale: compiled
	$(BIN)/python -m tests.scale $(ARGS)

soak: $(VENV)/.installed-dev
	$(BIN)/python -m tests.soak $(ARGS)

# atheris has no build for some platforms, so the extra `dev` goes without it.
fuzz: $(VENV)/.installed-dev | .fuzz/tools
	PYTHONPATH=.fuzz/tools$${PYTHONPATH:+:$$PYTHONPATH} $(BIN)/python -m tests.fuzz $(ARGS)

.fuzz/tools: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --target $@ 'atheris>=3'

check-install: $(VENV)/.installed-dev
	$(BIN)/python scripts/check_install.py

$(BIN)/pip:
	@$(PYTHON) -c '$(NEW_ENOUGH)' || { \
		echo "Yukta needs Python 3.11 or newer, which '$(PYTHON)' is not." >&2; \
		echo "Name one that is: make PYTHON=/path/to/python3.11" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ $(VENV)/.installed
