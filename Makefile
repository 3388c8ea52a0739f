# Every target sets up what it needs, under .venv and .tools. ARGS goes to the target's last command.
#
#   make demo      run the bundled repo-report on this repository
#   make test      lint, check types and generated files, and run the tests
#   make bench     measure speed and memory
#   make cluster   start a local cluster
#   make setup     only install what test, bench and cluster need
#   make upgrade   move constraints.txt, which fixes every Python package's version, to the newest releases, and test

PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)

# Recipes name programs by path all the same: the make of macOS does not search a PATH that is set here.
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/node_modules/.bin:$(CURDIR)/.tools/bin:$(PATH)
# Container images often set this. Each of the tests' processes would then compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

PINS := constraints.txt
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraints $(PINS) --build-constraints $(PINS) --editable
NPM_PACKAGES := tests/npm-packages.txt

.PHONY: demo test bench cluster setup upgrade

demo: .venv/core.stamp
	WF_HOME="$(CURDIR)/.tools/demo-home" $(BIN)/wf run repo-report $(ARGS)

test: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/gen_reference.py --check
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

bench cluster: setup
	$(BIN)/python tools/$@.py $(ARGS)

upgrade: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --upgrade --universal --python $(BIN)/python --python-version 3.11 \
		--no-header --no-annotate pyproject.toml --extra dev --group build --output-file $(PINS)
	$(MAKE) test

ifneq ($(shell command -v npm),)
setup: .venv/dev.stamp .tools/npm.stamp
else
setup: .venv/dev.stamp
	@echo "npm is not installed, so the tests that need a program from $(NPM_PACKAGES) will be skipped."
endif

$(BIN)/uv:
	$(or $(PYTHON),$(error wf needs Python 3.11 or newer. Install it, or name it: make PYTHON=/path/to/python)) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint $(PINS) uv

.venv/core.stamp: pyproject.toml $(PINS) | $(BIN)/uv
	$(INSTALL) .
	@touch $@

.venv/dev.stamp: pyproject.toml $(PINS) | $(BIN)/uv
	$(INSTALL) '.[dev]'
	@touch $@ .venv/core.stamp

# Some of these packages, bun among them, put their program in place with an install script. Newer npm wants such
# scripts approved in package.json, so the listed packages are approved there, and none of their dependencies.
.tools/npm.stamp: $(NPM_PACKAGES) | $(BIN)/uv
	@mkdir -p .tools
	@$(BIN)/python -c 'import json, sys; pins = sys.stdin.read().split(); print(json.dumps(dict( \
		dependencies=dict(pin.rsplit("@", 1) for pin in pins), allowScripts=dict.fromkeys(pins, True))))' \
		< $< > .tools/package.json
	npm install --prefix .tools --no-package-lock --no-audit --no-fund --ignore-scripts=false --loglevel=error
	.tools/node_modules/.bin/bun --version
	@touch $@
