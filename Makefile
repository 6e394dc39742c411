PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS ?= anatomy ants_peer steadiness lesions quality intensity solvers compound regions maxflow inputs batch speed
KERNEL_TESTS := tests/mrf tests/tissue tests/regions tests/anatomy/test_parts.py tests/anatomy/test_heads.py tests/pipeline/test_grids.py
ATLAS := mrfseg/anatomy/head_atlas
ANTS := $(if $(shell command -v Atropos),,.ants/bin/Atropos)

.PHONY: demo test lint docs atlas bench samseg paper

demo: .venv/with-base
	$(BIN)/mrfseg phantom --scalp -o out/demo --overwrite
	$(BIN)/mrfseg segment out/demo/phantom.nii.gz --truth out/demo/phantom_truth.nii.gz -o out/demo --overwrite

test: .venv/with-dev
	$(BIN)/pytest -n 2
	MRFSEG_DATA= NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -n 2 $(KERNEL_TESTS)

lint: .venv/with-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/with-base
	$(BIN)/python docs/commands.py > docs/commands.md

atlas: .venv/with-base
	$(if $(MRFSEG_DATA),,$(error set MRFSEG_DATA to the folder that data/README.md describes))
	$(BIN)/mrfseg atlas "$(MRFSEG_DATA)"/head_labels/*.nii.gz --table $(ATLAS)/labels.tsv \
		--credit "$$(cat $(ATLAS)/NOTICE)" -o $(ATLAS)/atlas.npz --overwrite

bench: .venv/with-bench $(ANTS)
	@for name in $(BENCHMARKS); do \
		PATH="$(CURDIR)/$(BIN):$$PATH:$(CURDIR)/.ants/bin" $(BIN)/python -m benchmarks.$$name || exit; \
	done

samseg: .venv/with-base .samseg/bin/run_samseg
	PATH="$(CURDIR)/$(BIN):$$PATH:$(CURDIR)/.samseg/bin" $(BIN)/python -m benchmarks.anatomy samseg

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

.samseg/bin/run_samseg:
	$(PYTHON) -m venv .samseg
	.samseg/bin/python -m pip install --quiet --pre samseg
