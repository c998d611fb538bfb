PYTHON ?= python3
BIN := .venv/bin
NATIVE := setup.py fastbpe/_core.pyx $(wildcard fastbpe/engine/* fastbpe/include/*)

.PHONY: demo test test-large lint bench bench-files bench-training bench-stages soak clean

demo: .venv/built
	$(BIN)/python examples/demo.py

test: .venv/built .venv/dev
	$(BIN)/pytest -q -n 2 --dist loadfile -p no:benchmark

# Against torch, vLLM and Megatron, which are too large for CI.
test-large: .venv-large/references
	.venv-large/bin/pip install -q -e .
	.venv-large/bin/pytest -q tests/large

lint: .venv/built .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint fastbpe/_core.pyx fastbpe/engine/*.pxi
	$(BIN)/mypy

# Options go in ARGS, as in: make bench ARGS="--corpus mine.jsonl"
bench: .venv-bench/built .venv/built .venv/dev
	.venv-bench/bin/python bench/run.py $(ARGS)

bench-files: .venv-bench/built
	.venv-bench/bin/python bench/files.py $(ARGS)

bench-training: .venv-bench/built
	.venv-bench/bin/python bench/training.py $(ARGS)

bench-stages: .venv/built .venv/dev
	$(BIN)/pytest -q bench --benchmark-columns=median,min,max,rounds

soak: .venv/built .venv/dev
	$(BIN)/python bench/soak.py

clean:
	rm -rf .venv .venv-bench .venv-large build *.egg-info fastbpe/*.so

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/built: pyproject.toml $(NATIVE) | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

# The extra's packages are read from the built metadata, so that the extension is compiled once.
.venv/dev: pyproject.toml | .venv/built
	$(BIN)/python tools/print_extra.py dev > $@.txt
	$(BIN)/pip install -q -r $@.txt
	touch $@

.venv-bench/peers: bench/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q -r bench/requirements.txt
	touch $@

.venv-bench/built: .venv-bench/peers pyproject.toml $(NATIVE) $(wildcard fastbpe/*.py fastbpe/*/*.py)
	.venv-bench/bin/pip install -q .
	touch $@

.venv-large/references: tests/large/requirements.txt
	$(PYTHON) -m venv .venv-large
	.venv-large/bin/pip install -q -r tests/large/requirements.txt
	.venv-large/bin/pip install -q --no-deps vllm==0.35.0
	touch $@
