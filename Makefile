PYTHON ?= python3
NEW_PYTHON ?= $(shell .ci/new-python)
WORKERS ?= 2
BIN := .venv/bin
PIP := -m pip --quiet --disable-pip-version-check
QUICK := -q -n $(WORKERS) --dist loadfile --no-loadscope-reorder -m "not slow"
WHEEL := build/wheel

.PHONY: demo test test-all test-wheel lint

demo: .venv/.installed
	$(BIN)/tpgjax train cartpole

test: .venv/.installed
	$(BIN)/pytest $(QUICK)

test-all: test
	$(BIN)/pytest -q -n $(WORKERS) -m slow

# The quick tests, on an installed wheel and the newest JAX. They run from a copy that lacks the
# packages, so that the source cannot be imported by mistake.
test-wheel:
	@test -n "$(NEW_PYTHON)" || { echo "the newest JAX needs Python 3.12 or newer: make test-wheel NEW_PYTHON=python3.12"; exit 1; }
	rm -rf $(WHEEL) build/lib
	$(NEW_PYTHON) -m venv $(WHEEL)/.venv
	$(WHEEL)/$(BIN)/python $(PIP) wheel --no-deps --wheel-dir $(WHEEL) .
	$(WHEEL)/$(BIN)/python $(PIP) install "$$(echo $(WHEEL)/*.whl)[test]"
	cp -R tests docs experiments *.md pyproject.toml $(WHEEL)
	cd $(WHEEL) && PYTHONPATH= $(BIN)/python -c 'import jax, tpgjax; print(jax.__version__, tpgjax.__file__)'
	cd $(WHEEL) && PYTHONPATH= $(BIN)/pytest $(QUICK) tests

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tpgjax needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python $(PIP) install --editable '.[test,gymnax,lint]'
	touch $@
