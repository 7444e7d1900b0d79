PYTHON ?= python3
BIN := .venv/bin
SOURCE := protocol client daemon
INPUTS := pyproject.toml packaging/constraints.txt $(wildcard packaging/bin/*)
INSTALL := $(BIN)/python -m pip install --quiet --constraint packaging/constraints.txt --editable
NODE_TOOLS := tests/ui/node_modules/.installed
# pip's launchers cannot start from a folder whose path holds a space.
LAUNCHERS := $(BIN)/python -c 'import pathlib, sys; from cryo_daemon.machine.launchers import write_scripts; \
	python = pathlib.Path(sys.executable); write_scripts(python.parent, python)'

CHECKED_PLATFORMS := types-linux types-win32 types-darwin

.PHONY: $(CHECKED_PLATFORMS) install install-all demo test test-clients test-install test-page test-sync test-windows bench lint lint-page clean

install: .venv/.installed
	@$(BIN)/python -m compileall -q $(SOURCE)

# All that CI needs. One call to pip is much quicker than one for each extra.
install-all: | $(BIN)/python
	$(INSTALL) '.[semantic,lint,test,browser]'
	@$(LAUNCHERS)
	@touch .venv/.installed $(addprefix .venv/.installed-,semantic lint test browser)

demo: install
	@$(BIN)/python packaging/demo/demo.py

test: install .venv/.installed-test
	$(BIN)/python -m pytest -q -n auto

bench: install .venv/.installed-bench
	@test -n "$(CORPUS)" || { echo "Name a corpus: make bench CORPUS=chats.jsonl.xz [SCALE=10] [TRANSCRIPTS=folder]" >&2; exit 2; }
	@$(BIN)/python -m tests.bench.compare "$(CORPUS)" --scale $(or $(SCALE),1)
	@$(BIN)/python -m tests.bench.compare.growth "$(CORPUS)"
	@test -z "$(TRANSCRIPTS)" || $(BIN)/python -m tests.bench.compare.transcripts "$(TRANSCRIPTS)"

test-install: install .venv/.installed-test .venv/.installed-installers
	$(BIN)/python -m pytest -q tests/machine/wheels.py tests/machine/real_installs.py

# See docs/internals/testing.md.
test-clients: export CLIENT_PACKAGES ?= .venv/clients
test-clients: install .venv/.installed-test
	$(BIN)/python tests/clients/install.py "$$CLIENT_PACKAGES" $(VERSIONS)
	$(BIN)/python -m pytest -q --timeout 600 tests/clients/real_*.py -k "$(ONLY)"

# See docs/internals/testing.md. The server and the tests get a network of their own, with nothing but loopback.
test-sync: export WEED ?= .venv/seaweedfs/bin/weed
test-sync: install .venv/.installed-test
	test -x "$$WEED" || micromamba create -y -q -p .venv/seaweedfs -c conda-forge --file tests/sync/versions.txt
	unshare --map-root-user --net $(BIN)/python -m tests.sync.real_s3

# It needs Chromium and npm. ONLY is an expression of markers, such as "not thorough".
test-page: install .venv/.installed-test .venv/.installed-browser $(NODE_TOOLS)
	$(BIN)/python -m pytest -q tests/ui/browser_*.py -m "$(ONLY)"

test-windows: install
	$(BIN)/python tests/windows/wine/run.py

lint: .venv/.installed-lint $(CHECKED_PLATFORMS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	git ls-files -z '*.sh' .ci/run | xargs -0 $(BIN)/shellcheck

$(CHECKED_PLATFORMS): types-%: .venv/.installed-lint
	$(BIN)/mypy --platform $* --cache-dir .mypy_cache/$*

lint-page: $(NODE_TOOLS)
	tests/ui/node_modules/.bin/biome ci --error-on-warnings --config-path .biome.json daemon/cryo_daemon/ui/static
	tests/ui/node_modules/.bin/tsc --project tests/ui

clean:
	rm -rf .venv tests/ui/node_modules

$(NODE_TOOLS): tests/ui/package.json
	npm install --prefix tests/ui --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel error
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Cryo Vault needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: $(INPUTS) | $(BIN)/python
	$(INSTALL) .
	@$(LAUNCHERS)
	@touch $@

.venv/.installed-%: .venv/.installed
	$(INSTALL) '.[$*]'
	@$(LAUNCHERS)
	@touch $@
