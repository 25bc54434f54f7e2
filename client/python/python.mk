# The Python package's tools, and the frameworks that its tests run. Harbor needs Python 3.12 or later.
PYTHON ?= python3.13
PYENV := bin/pyenv
UV_VERSION := 0.13.15
UV := bin/uv-$(UV_VERSION)/bin/uv
# The standard suite of langchain-tests contradicts later versions. See tests/test_deepagents.py.
OLDER_DEEPAGENTS := 0.6.12

.PHONY: python-env python-pins lint-python

python-env: $(PYENV)/installed

$(PYENV)/installed: client/python/requirements.txt client/python/pyproject.toml client/python/python.mk | $(UV) $(PYENV)/pyvenv.cfg
	$(UV) pip install --quiet --python $(PYENV) --no-deps --requirement $< --editable client/python
	$(UV) pip install --quiet --python $(PYENV) --no-deps --target $(PYENV)/older deepagents==$(OLDER_DEEPAGENTS)
	touch $@

$(PYENV)/pyvenv.cfg: | $(UV)
	$(UV) venv --quiet --no-python-downloads --python $(PYTHON) $(PYENV)

$(UV):
	$(PYTHON) -m pip install --quiet --no-compile --target bin/uv-$(UV_VERSION) uv==$(UV_VERSION)

# Moves every pin to its newest version.
python-pins: | $(UV)
	cd client/python && ../../$(UV) pip compile --quiet --upgrade --no-python-downloads --python $(PYTHON) --no-header --no-annotate \
		--all-extras --group dev --output-file requirements.txt pyproject.toml

lint-python: python-env
	$(PYENV)/bin/ruff check --no-cache
	$(PYENV)/bin/ruff format --no-cache --check
	cd client/python && ../../$(PYENV)/bin/mypy --cache-dir ../../bin/mypy-cache
	$(PYENV)/bin/mypy --strict --cache-dir bin/mypy-cache --python-version 3.10 internal/tiers/hyperlight/bridge
	$(PYENV)/bin/mypy --strict --cache-dir bin/mypy-cache internal/tiers/azure/internal/keeper/python
	for folder in $(sort $(dir $(wildcard examples/*/*.py))); do $(PYENV)/bin/mypy --strict --cache-dir bin/mypy-cache $$folder || exit; done
