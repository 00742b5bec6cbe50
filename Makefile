PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
PIN := $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header --no-annotate
STRIPE_MOCK := .tools/node_modules/stripe-stateful-mock/package.json
NPM := $(shell command -v npm)
SET_UP := PYTHON=$(PYTHON) tests/set-up.sh
# An idle process takes tests from a busy one's queue, so the long end-to-end tests do not leave a core unused.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
# Tests start hundreds of processes. Where Python may not write bytecode, each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run quick test most-tests compat lint tools bench soak pins

run: .venv/installed
	$(BIN)/pausedesk serve $(ARGS)

# Ruff, the pure rules, the contracts on SQLite and the journeys. Naming the files spares importing all the others.
quick: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(PYTEST) -m '(unit or contract or journey) and not server and not slow' $(ARGS) \
		tests/unit tests/contract $$(grep -l mark.journey tests/integration/*.py)

# With ARGS, it runs only the tests that those arguments choose, and no lint.
test: tools
	$(if $(ARGS),$(PYTEST) $(ARGS),@$(MAKE) --no-print-directory --jobs 2 lint most-tests)
	$(if $(ARGS),,$(BIN)/pytest -m alone)
	@$(SET_UP) report

# These often wait for a server, a browser or a timer, so there is one process more than there are cores.
most-tests: .venv/installed-dev
	$(PYTEST) --numprocesses $$(($$(nproc 2>/dev/null || sysctl -n hw.ncpu) + 1)) -m 'not alone'

# Pausedesk with other programs, each in an environment of its own.
compat: tools
	$(PYTEST) $(or $(ARGS),tests/compat)

include compat.mk

lint: .venv/installed-dev $(if $(NPM),node_modules)
	@for link in dashboard graphs guard store; do test -L pausedesk/$$link || \
		{ echo "pausedesk/$$link must be a symlink, or mypy and import-linter skip that folder"; exit 1; }; done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy examples/chat/app.py
	$(BIN)/lint-imports
	$(if $(NPM),npm run --silent lint,@echo 'Left out: the checks of the JavaScript. Install npm.'; test -z "$$CI")

node_modules: package.json
	npm install --silent --no-audit --no-package-lock && touch $@

# All that the tests need. The system's packages come first, because the other steps use Python's venv and npm.
tools:
	@$(SET_UP) packages
	@$(MAKE) --no-print-directory --silent .venv/installed-dev .tools/oidc/bin/oidc-provider-mock
	@if command -v npm >/dev/null; then $(MAKE) --no-print-directory --silent $(STRIPE_MOCK) node_modules; fi
	@$(SET_UP) browser
	@$(SET_UP) report

$(STRIPE_MOCK):
	npm install --silent --no-audit --prefix .tools stripe-stateful-mock@0.0.16

# The OpenID provider needs an older authlib than Streamlit, so it has an environment of its own.
.tools/oidc/bin/oidc-provider-mock: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .tools/oidc
	$(BIN)/uv pip install --quiet --python .tools/oidc/bin/python oidc-provider-mock==0.3.4 'authlib<1.7'

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.speed $(ARGS)

soak: .venv/installed-dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

pins: $(BIN)/uv
	$(PIN) --output-file requirements.txt $(ARGS)
	$(PIN) --extra dev --constraint requirements.txt --output-file requirements-dev.txt $(ARGS)

# Where the system's Python is older than 3.11, as on Ubuntu 22.04, uv finds or downloads a newer one.
$(BIN)/uv:
	if $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then $(PYTHON) -m venv .venv; else \
		$(PYTHON) -m venv .tools/uv && .tools/uv/bin/pip install --quiet uv && \
		.tools/uv/bin/uv venv --quiet --seed --allow-existing --python 3.11 .venv; fi
	$(BIN)/pip install --quiet uv

.venv/installed: requirements.txt pyproject.toml | $(BIN)/uv
	$(INSTALL) --requirement requirements.txt --editable .
	@touch $@

.venv/installed-dev: requirements-dev.txt pyproject.toml | $(BIN)/uv
	$(INSTALL) --requirement requirements-dev.txt --editable . --editable client
	@touch $@

include servers.mk
