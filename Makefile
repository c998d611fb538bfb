PYTHON ?= python3
BIN := .venv/bin
NATIVE := setup.py fastbpe/_core.pyx $(shell find fastbpe/engine fastbpe/include -type f)
SOURCES := pyproject.toml $(NATIVE) $(shell find fastbpe -name '*.py')
PYTEST := $(BIN)/pytest -q -p no:benchmark

# The engine's tests, less those that take long or cap the address space, of which a sanitizer needs terabytes.
ASAN_TESTS := engine/test_native_safety.py project/test_fuzz_targets.py api/test_cases.py engine/test_split.py engine/test_merge.py compile/test_splitters.py engine/test_piece_models.py encoding/test_batches.py \
	engine/test_word_shortcuts.py engine/test_unigram_groups.py formats/test_json_merges.py encoding/test_spare_memory.py \
	chat/test_sandbox.py chat/test_masks.py chat/test_sanitizing.py \
	encoding/test_arrays.py encoding/test_spans.py training/test_counting.py engine/test_stream.py compile/test_table_cache.py engine/test_model_rules.py training/test_training.py training/test_trainers.py documents/test_json_scanner.py \
	corpus/tokenizing/test_filters.py corpus/packing/test_packed_rows.py \
	-k "not every_code_point and not generator and not memory and not rustbpe and not open_model and not naive \
	and not every_character and not scalar_scanner_splits and not classes_hold and not grapheme and not check_against and not equals_its_scanner \
	and not test_like and not no_spaces and not test_real_bpe and not test_real_encoders"
TSAN_TESTS := api/test_processes.py encoding/test_spans.py encoding/test_batches.py compile/test_table_cache.py training/test_training.py corpus/jobs/test_jobs.py engine/test_native_safety.py encoding/test_spare_memory.py \
	-k "test_batches or table_cache or shared_by_threads or change_nothing or list_of or asked_for or tiktokens_tokens"
WINDOWS_TESTS := api/test_cases.py api/test_exact.py api/test_shared_use.py engine/test_split.py engine/test_merge.py \
	engine/test_stream.py cli/test_any_platform.py cli/test_run.py -k "not generator and not every_"
QUICK_TESTS := api/test_cases.py engine/test_merge.py engine/test_piece_models.py engine/test_stream.py encoding/test_spans.py \
	encoding/test_arrays.py spec/test_round_trip.py formats/test_file_versions.py corpus/shards/test_layouts.py \
	corpus/tokenizing/test_markers.py training/test_counting.py project/test_layers.py
NEW_PYTHON_TESTS := api engine encoding compile cli/test_any_platform.py cli/test_run.py
# A sanitizer's runtime must be loaded first, and needs the C++ library there for other extensions' exceptions.
sanitized = FASTBPE_SANITIZE=$(1) PYTHONPATH=$(CURDIR)/build/$(1)/site \
	LD_PRELOAD="$$($(CC) -print-file-name=lib$(2).so) $$($(CC) -print-file-name=libstdc++.so.6)"

.PHONY: demo test test-slow test-quick test-asan test-tsan test-arm test-packages test-large test-corpora test-gguf test-minio
.PHONY: test-windows test-pythons test-apps bench-threads lint fuzz
.PHONY: bench-fine-tuning bench-gigabyte
.PHONY: bench bench-chat bench-files bench-mix bench-spans bench-wrap bench-vllm bench-models bench-training bench-stages soak clean

demo: .venv/built
	$(BIN)/python examples/demo.py

test: .venv/built .venv/dev
	$(PYTEST) -n 2 --dist loadfile -m "not slow"

test-slow: .venv/built .venv/dev
	$(PYTEST) -n 2 -m slow

# A test that needs a download is left out.
test-quick: .venv/built .venv/dev
	FASTBPE_TEST_OFFLINE=1 FASTBPE_TEST_SEEDS=60 $(PYTEST) -n 2 --dist loadfile $(addprefix tests/,$(QUICK_TESTS))

# These run in tests/, where the sanitized copy is the only fastbpe in sight.
test-asan: build/address/site .venv/dev
	cd tests && $(call sanitized,address,asan) RUST_BACKTRACE=0 FASTBPE_TEST_SEEDS=100 \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:verify_asan_link_order=0:malloc_context_size=0:quarantine_size_mb=32 \
		../$(PYTEST) -n 2 --capture=sys $(ASAN_TESTS)

test-tsan: build/thread/site .venv/dev
	cd tests && setarch -R env $(call sanitized,thread,tsan) OPENBLAS_NUM_THREADS=1 \
		TSAN_OPTIONS=halt_on_error=1:suppressions=$(CURDIR)/tests/tsan.supp \
		../$(PYTEST) --capture=sys $(TSAN_TESTS)

test-arm: .venv/dev
	tools/test_arm.sh engine/test_split.py engine/test_merge.py api/test_cases.py engine/test_stream.py project/test_fuzz_targets.py \
		engine/test_model_rules.py::test_the_search_for_added_tokens_equals_a_plain_one -k "not generator and not documents"

test-windows: .venv/dev
	tools/test_windows.sh $(WINDOWS_TESTS)

# The newest Pythons, from conda-forge. Needs micromamba.
test-pythons: test-python-3.14t test-python-3.14 test-python-3.15

# PYTHON_GIL keeps the references from turning the GIL back on.
test-python-%: build/python-%/built .venv/built .venv/dev
	cd tests && $(if $(findstring t,$*),PYTHON_GIL=0) ../build/python-$*/bin/pytest -q -n 2 --dist loadfile $(NEW_PYTHON_TESTS)

# LiteLLM's proxy and PyInstaller, which needs an ordinary installation.
test-apps:
	$(PYTHON) -m venv build/apps
	build/apps/bin/pip install -q . hypothesis "litellm[proxy]" pyinstaller pytest
	cd tests && ../build/apps/bin/pytest -q large/test_applications.py

PYTHONS ?= python3.10 python3.11 python3.12 python3.13
test-packages: .venv/dev
	$(BIN)/python tools/test_packages.py $(PYTHONS)

# Against torch, vLLM, SGLang, TRL and Megatron, which are too large for CI; and a text over 4 GiB.
test-large: .venv-large/references
	.venv-large/bin/pip install -q -e .
	.venv-large/bin/pytest -q tests/large --ignore tests/large/test_llama_cpp.py --ignore tests/large/test_corpora.py \
		--ignore tests/large/test_ray_cluster.py --ignore tests/large/test_applications.py

test-corpora: .venv/built .venv/dev
	$(PYTEST) -n 2 tests/large/test_corpora.py

# Needs micromamba.
test-gguf: .venv/built .venv/dev
	test -e .data/llama.cpp || micromamba create -q -y -p $(CURDIR)/.data/llama.cpp -c conda-forge 'llama.cpp=9222=cpu*'
	$(PYTEST) tests/large/test_llama_cpp.py

# Needs micromamba.
test-minio: .venv/built .venv/dev
	test -e .data/minio || micromamba create -q -y -p $(CURDIR)/.data/minio -c conda-forge minio-server
	FASTBPE_TEST_STORE=minio $(PYTEST) tests/corpus/jobs/test_in_stores.py tests/documents/test_store_rules.py tests/large/test_ray_cluster.py

lint: .venv/built .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(filter %.pyx %.pxi,$(NATIVE))
	$(BIN)/mypy
	$(BIN)/stubtest --mypy-config-file pyproject.toml fastbpe._core

# Needs clang. Options go in ARGS, as in: make fuzz ARGS="--seconds 300 --targets merge"
fuzz: build/fuzz/site .venv/dev
	$(BIN)/pip install -q atheris
	$(BIN)/python fuzz/run.py $(ARGS)

# Options go in ARGS, as in: make bench ARGS="--corpus mine.jsonl"
bench: .venv-bench/built .venv/built .venv/dev
	.venv-bench/bin/python bench/run.py $(ARGS)

bench-gigabyte: .venv-bench/built
	.venv-bench/bin/python bench/gigabyte.py $(ARGS)

bench-files: .venv-bench/built
	.venv-bench/bin/python bench/files.py $(ARGS)
	$(if $(ARGS),,.venv-bench/bin/python bench/job_stages.py)

bench-mix: .venv-bench/built
	.venv-bench/bin/python bench/mixing.py $(ARGS)

bench-models: .venv-bench/built .venv/built .venv/dev
	.venv-bench/bin/python bench/models.py $(ARGS)

bench-threads: build/python-3.14t/built
	build/python-3.14t/bin/python bench/threads.py

bench-spans: .venv/built .venv/dev
	$(BIN)/python bench/spans.py

bench-chat: .venv/built .venv/dev
	test -e build/renderers || $(BIN)/pip install -q --target build/renderers renderers==0.1.12
	$(BIN)/python bench/chat.py

bench-fine-tuning: .venv-large/references
	.venv-large/bin/pip install -q -e .
	.venv-large/bin/python bench/fine_tuning.py

bench-wrap: .venv/built .venv/dev
	$(BIN)/python bench/wrapping.py

bench-vllm: .venv-large/references
	.venv-large/bin/pip install -q -e .
	.venv-large/bin/python bench/serving.py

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

.PRECIOUS: build/python-%/built build/python-%/references
build/python-%/references:
	micromamba create -q -y -p $(CURDIR)/$(@D) -c conda-forge pip 'python=$(subst t,,$*).*=*_cp$(subst .,,$*)'
	$(@D)/bin/pip install -q --prefer-binary -r tests/requirements-new-pythons.txt
	touch $@

build/python-%/built: build/python-%/references $(SOURCES)
	$(@D)/bin/pip install -q .
	touch $@

build/fuzz/site: export CC = clang

# A copy of the package, built with one of setup.py's sanitizers.
build/%/site: $(SOURCES) | $(BIN)/python
	rm -rf $@
	FASTBPE_SANITIZE=$* $(BIN)/pip install -q --no-deps --target $@ .

.venv-bench/peers: bench/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q -r bench/requirements.txt
	touch $@

.venv-bench/built: .venv-bench/peers $(SOURCES)
	.venv-bench/bin/pip install -q .
	touch $@

.venv-large/references: tests/large/requirements.txt
	$(PYTHON) -m venv .venv-large
	.venv-large/bin/pip install -q -r tests/large/requirements.txt
	.venv-large/bin/pip install -q --no-deps vllm==0.35.0 sglang==1.0.1
	touch $@
