PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
DEV := .venv/.dev
TEXT := .venv/.text
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal
# PyTorch is named first, so that a build without CUDA can be asked for.
TORCH ?= torch

.PHONY: install demo table1 test test-all test-encoder lint bench figures api dist-check

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pacda needs Python 3.11 or later: make PYTHON=...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(DEV): $(INSTALLED)
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

$(TEXT): $(DEV)
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable '.[text,images]'
	@touch $@

# It writes to build/, which git ignores, so that the committed records stay as they are.
demo: $(INSTALLED)
	$(BIN)/pacda run configs/moons.yaml --out build/demo
	$(BIN)/pacda run configs/gaussians.yaml --out build/demo
	$(BIN)/pacda table build/demo

table1: $(INSTALLED)
	$(BIN)/pacda run configs/amazon.yaml
	$(BIN)/pacda table results/amazon

test: $(DEV)
	$(PYTEST) -m 'not slow and not pretrained'

test-all: $(DEV)
	$(PYTEST)

# It downloads two models, of 130 and 90 MB.
test-encoder: $(TEXT)
	$(BIN)/pytest -m pretrained

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(TEXT)
	$(BIN)/python benchmarks/reverse_validation.py --solver paper
	$(BIN)/python benchmarks/reverse_validation.py --solver converged
	$(BIN)/python benchmarks/dasvm.py
	$(BIN)/python benchmarks/roofline.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/fitting.py
	$(BIN)/python benchmarks/tables.py
	$(BIN)/python benchmarks/streaming.py
	$(BIN)/python benchmarks/check.py
	$(BIN)/python benchmarks/updating.py
	$(BIN)/python benchmarks/workers.py
	$(BIN)/python benchmarks/startup.py
	$(BIN)/python benchmarks/encoding.py
	$(BIN)/python benchmarks/precision.py

figures: $(INSTALLED)
	for name in losses gaussians moons reverse-validation bounds; do \
		$(BIN)/pacda plot $$name -o docs/figures/$$name.png || exit 1; \
	done
	$(BIN)/pacda plot grid results/amazon --task 'books->electronics' --algorithm DALC -o docs/figures/grid.png
	$(BIN)/pacda plot ranks results/amazon -o docs/figures/ranks.png
	$(BIN)/pacda plot curve results/moons -o docs/figures/curve.png
	$(BIN)/pacda plot curve studies/streams -o docs/figures/streams.png

api: $(INSTALLED)
	@mkdir -p build
	PYTHONUTF8=1 $(BIN)/python scripts/api.py > build/api.md
	mv build/api.md docs/api.md

dist-check: $(TEXT)
	$(BIN)/python scripts/dist_check.py
