PYTHON ?= python3.12
BIN := .venv/bin
BENCHMARKS := $(basename $(notdir $(shell grep -l '__name__ == "__main__"' benchmarks/*.py)))
# Each worker has a core, so more threads of BLAS would only wait on each other.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4

.PHONY: demo test test-long test-slow lint docs notebooks bench bench-quick

demo: .venv/installed
	mkdir -p demo-output
	$(BIN)/bayesprior select examples/eight_schools.py --seed 1 --plot demo-output/eight_schools.png
	$(BIN)/python -c "import bayesprior as bp; bp.datasets.slovenia().to_csv('demo-output/slovenia.csv', index=False)"
	$(BIN)/bayesprior bounds demo-output/slovenia.csv --target attendance independence --using secession \
		--count count --prior 1e-6 --seed 1 --plot demo-output/slovenia.png

# With a C compiler, PyTensor spends half a minute of a first run on folding constants.
test: .venv/installed-dev
	PYTENSOR_FLAGS="$$PYTENSOR_FLAGS,cxx=" $(PYTEST) --dist worksteal

test-long: .venv/installed-dev
	$(PYTEST) -m "long and not slow"

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

# NOTEBOOK_FLAGS=--inplace stores the new outputs.
notebooks: .venv/installed-dev
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter-execute --timeout=900 $(NOTEBOOK_FLAGS) notebooks/*.ipynb

bench: .venv/installed-dev
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name $(BENCH_FLAGS); done

bench-quick:
	$(MAKE) bench BENCH_FLAGS=--quick

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed
