PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
PIN := $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header --no-annotate

.PHONY: run test lint tools bench soak pins

run: .venv/installed
	$(BIN)/pausedesk serve $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(or $(ARGS),-m 'not alone')
	$(if $(ARGS),,$(BIN)/pytest -m alone)

lint: .venv/installed-dev
	@for link in dashboard graphs store; do test -L pausedesk/$$link || \
		{ echo "pausedesk/$$link must be a symlink, or mypy and import-linter skip that folder"; exit 1; }; done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The Stripe mock and the OpenID provider that some tests start. The provider needs an older authlib than Streamlit.
tools: $(BIN)/uv
	npm install --silent --no-audit --prefix .tools stripe-stateful-mock@0.0.16
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .tools/oidc
	$(BIN)/uv pip install --quiet --python .tools/oidc/bin/python oidc-provider-mock==0.3.4 'authlib<1.7'

.tools/peer/bin/langgraph: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .tools/peer
	$(BIN)/uv pip install --quiet --python .tools/peer/bin/python \
		'langgraph-cli[inmem]==0.4.40' langgraph-api==0.16.7 langgraph==1.3.6

bench: .venv/installed-dev .tools/peer/bin/langgraph
	$(BIN)/python -m benchmarks.speed $(ARGS)

soak: .venv/installed-dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

pins: $(BIN)/uv
	$(PIN) --output-file requirements.txt $(ARGS)
	$(PIN) --extra dev --constraint requirements.txt --output-file requirements-dev.txt $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: requirements.txt pyproject.toml | $(BIN)/uv
	$(INSTALL) --requirement requirements.txt --editable .
	@touch $@

.venv/installed-dev: requirements-dev.txt pyproject.toml | $(BIN)/uv
	$(INSTALL) --requirement requirements-dev.txt --editable .
	@touch $@
