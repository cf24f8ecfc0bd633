PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# Four processes help even on two cores, since many tests wait for a server.
PARALLEL := --numprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-newest lint pins

# Without ensurepip, `venv` fails after it has linked bin/python, which would then pass for an environment.
.DELETE_ON_ERROR:

demo: $(VENV)/.installed
	$(BIN)/regionmatch demo $(if $(FOLDER),"$$FOLDER")

test: $(VENV)/.installed-dev
	$(BIN)/pytest $(PARALLEL)

# The tests again, with the newest versions that pyproject.toml allows, which is what `pip install .` gives users.
test-newest:
	$(PYTHON) -m venv --clear build/newest
	build/newest/bin/python -m pip install --quiet --editable ".[dev]"
	build/newest/bin/pytest $(PARALLEL)

# mypy and import-linter do not follow `package-dir`, so they read a tree of links that is laid out like the wheel.
lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/links/regionmatch
	find -L build/links -type l -delete
	ln -sf $(addprefix ../../../,$(filter-out %/__pycache__,$(wildcard app/*)) cluster index jobs) build/links/regionmatch
	MYPYPATH=build/links $(BIN)/mypy -p regionmatch
	PYTHONPATH=build/links $(BIN)/lint-imports --no-cache

# Pin the newest versions that pyproject.toml allows.
pins:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install --quiet ".[dev]"
	build/pins/bin/pip freeze --all --exclude pip --exclude regionmatch > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "regionmatch needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ $(VENV)/.installed
