PYTHON ?= python3
BIN := .venv/bin
PYTEST = OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: install train test test-all test-oldest test-newest gpu-check gpu-wheels lint size schemas

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

train: install
	$(BIN)/seqlab-train experiment=toy_seq2seq

test: install
	HF_HUB_OFFLINE=1 $(PYTEST) -m "not slow"

# Three workers even on two cores, since many slow tests mostly wait for other processes.
test-all: test
	$(PYTEST) --numprocesses 3 -m slow

# The quick tests in a new environment, at either end of the ranges in pyproject.toml. The oldest
# goes without the hf extra, which needs newer versions of some packages.
test-oldest: RESOLUTION = lowest-direct
test-oldest: EXTRA = test
test-newest: RESOLUTION = highest
test-newest: EXTRA = dev
test-oldest test-newest: BIN = .venv-$(@:test-%=%)/bin
test-oldest test-newest:
	$(PYTHON) -m venv --clear $(dir $(BIN))
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --resolution $(RESOLUTION) --no-deps \
		pyproject.toml --output-file $(dir $(BIN))versions.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint $(dir $(BIN))versions.txt \
		--editable '.[$(EXTRA)]'
	HF_HUB_OFFLINE=1 $(PYTEST) -m "not slow"

# With WHEELS=FOLDER, $(PYTHON) runs it with its own torch, and nothing comes from a network.
DEVICE ?= cuda
gpu-check: $(if $(WHEELS),,install)
	$(if $(WHEELS),$(PYTHON),$(BIN)/python) scripts/gpu_check.py --device $(DEVICE) $(if $(WHEELS),--wheels $(WHEELS))

gpu-wheels: install
	$(BIN)/python scripts/gpu_wheels.py $(or $(WHEELS),logs/wheels) $(if $(NODE_PYTHON),--python-version $(NODE_PYTHON))

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

size:
	@$(PYTHON) scripts/size.py

schemas: install
	$(BIN)/python -m seqlab.cli.schemas
