PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS ?= solvers accuracy compound regions maxflow inputs batch speed
KERNEL_TESTS := tests/mrf tests/tissue tests/regions tests/pipeline/test_grids.py
ANTS := $(if $(shell command -v Atropos),,.ants/bin/Atropos)

.PHONY: demo test lint docs bench paper

demo: .venv/with-base
	$(BIN)/mrfseg phantom -o out/demo --overwrite
	$(BIN)/mrfseg segment out/demo/phantom.nii.gz --truth out/demo/phantom_truth.nii.gz -o out/demo --overwrite

test: .venv/with-dev
	$(BIN)/pytest -n 2
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -n 2 $(KERNEL_TESTS)

lint: .venv/with-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/with-base
	$(BIN)/python docs/commands.py > docs/commands.md

bench: .venv/with-bench $(ANTS)
	@for name in $(BENCHMARKS); do \
		PATH="$(CURDIR)/$(BIN):$$PATH:$(CURDIR)/.ants/bin" $(BIN)/python -m benchmarks.$$name || exit; \
	done

paper: .venv/with-base
	$(if $(DATA),,$(error name the folder of scans, as in make paper DATA=data))
	$(BIN)/python -m benchmarks.paper "$(DATA)"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".$(filter-out [base],[$*])"
	touch $@

.ants/bin/Atropos:
	micromamba create --yes --prefix "$(CURDIR)/.ants" --override-channels --channel conda-forge ants
