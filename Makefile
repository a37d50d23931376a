PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# uv creates the environment with the version in .python-version. Without uv on the PATH, any
# $(PYTHON) installs a copy in .uv/.
UV ?= $(or $(shell command -v uv),.uv/bin/uv)
INSTALL = $(UV) pip install --quiet --python $(VENV) --constraints requirements.lock --editable
# Use the system's certificate store, as proxies and private package indexes require.
export UV_SYSTEM_CERTS ?= true
# A vocabulary of about thirty words needs less than the paper's layer widths.
DEMO = units=192 feature_units=192 embedding=64 dropout=0.1 output_dropout=0.1 learning_rate=8e-3

.PHONY: demo test lint docs lock

demo: $(VENV)/installed
	$(BIN)/tfcaption-train --paper eca --out runs/demo --epochs 10 --set $(DEMO)

test: lint
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/installed
	$(BIN)/python docs/generate_api.py

lock: | $(filter .uv/%,$(UV))
	$(UV) pip compile --quiet --universal --all-extras --upgrade --python-version $$(cat .python-version) \
		--no-annotate --custom-compile-command "make lock" --output-file requirements.lock pyproject.toml

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet uv

$(VENV)/pyvenv.cfg: .python-version | $(filter .uv/%,$(UV))
	$(UV) venv --quiet --clear $(VENV)

$(VENV)/installed: $(VENV)/pyvenv.cfg pyproject.toml requirements.lock | $(filter .uv/%,$(UV))
	$(INSTALL) .
	touch $@

$(VENV)/installed-dev: $(VENV)/pyvenv.cfg pyproject.toml requirements.lock | $(filter .uv/%,$(UV))
	$(INSTALL) ".[dev]"
	touch $@ $(VENV)/installed
