PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
WERROR ?= OFF
CLANG ?= clang++-16
BASE ?= main
CPP_FILES = $(shell find src_cpp examples python -name '*.cpp' -o -name '*.hpp' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo test validate test-sklearn build lint format bench bench-compare race race-table sweep ceilings \
	check-packaging emulate sanitize docs clean test-gpu sanitize-gpu race-gpu test-clang cross-macos \
	cross-windows check-git-install

demo: build
	$(BIN)/python -m statblitz

# Idle threads of PyTorch and OpenBLAS would spin on the cores that the other processes need.
test test-clang validate: export OMP_WAIT_POLICY = passive
test test-clang validate sweep: export OPENBLAS_THREAD_TIMEOUT = 4

test: build $(VENV)/group-test
	$(BIN)/python -m pytest -n auto $(ARGS)

validate: build $(VENV)/group-test
	$(if $(ARGS),,$(BIN)/python -m pytest -n auto -m long)
	$(BIN)/python -m validation $(ARGS)

test-sklearn: build $(VENV)/group-test
	$(BIN)/python -m tests.sklearn_suite $(ARGS)

# pip shows the compiler's progress only among all its own steps, which are dropped here.
build: SHELL := bash
build: $(VENV)/group-build
	@set -o pipefail; $(BIN)/pip install --verbose --no-build-isolation --editable . -Cbuild-dir=build/dev \
		-Ccmake.define.STATBLITZ_WERROR=$(WERROR) 2>&1 | tee $(VENV)/build.log \
		| { grep --line-buffered -E '^ *\[[0-9]*0/[0-9]+\]' || true; } || { cat $(VENV)/build.log; false; }

# With libc++, in an environment of its own.
test-clang: $(VENV)-clang/groups
	CXX=$(CLANG) CXXFLAGS=-stdlib=libc++ $(VENV)-clang/bin/pip install --quiet --no-build-isolation --editable . \
		-Cbuild-dir=build/clang -Ccmake.define.STATBLITZ_WERROR=ON
	$(VENV)-clang/bin/python -m pytest -n auto $(ARGS)

cross-macos cross-windows: cross-%: build $(VENV)/group-test $(VENV)/group-cross
	PYTHON=$(abspath $(BIN))/python bash .ci/cross $*

lint: build $(VENV)/group-test $(VENV)/group-lint $(VENV)/group-bench
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/asv check --config asv_bench/asv.conf.json --python=same
	@$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)

format: $(VENV)/group-lint
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .
	@$(BIN)/clang-format -i $(CPP_FILES)

# asv saves nothing from an existing environment unless it is told the commit.
bench: build $(VENV)/group-bench
	$(BIN)/asv machine --yes --config asv_bench/asv.conf.json
	$(BIN)/asv run --config asv_bench/asv.conf.json --python=same --show-stderr \
		--set-commit-hash $$(git rev-parse HEAD) $(ARGS)

# If BASE lacks a name, its benchmarks fail there, and asv exits with 2 before it compares the others. Then awk fails
# on a row that is slower, or that failed at HEAD.
bench-compare: COMPARE := --config asv_bench/asv.conf.json --factor 1.2 --split $(BASE) HEAD
bench-compare: $(VENV)/group-bench
	$(BIN)/asv machine --yes --config asv_bench/asv.conf.json
	$(BIN)/asv continuous $(ARGS) $(COMPARE) || { [ $$? = 2 ] && $(BIN)/asv compare $(COMPARE) \
		| awk -F'|' '{ print } $$2 ~ /\+/ || $$4 ~ /failed/ { worse = 1 } END { exit worse || !NR }'; }

race: build $(VENV)/group-peers $(VENV)-adelie/group-peers-adelie
	$(BIN)/python -m asv_bench.peers $(ARGS)

sweep: build $(VENV)/group-test
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m asv_bench.sweep $(ARGS)

ceilings: build $(VENV)/group-test
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m asv_bench.ceilings

race-table: build $(VENV)/group-test
	$(BIN)/python -m asv_bench.peers.publish

check-packaging: $(VENV)/group-bench
	PYTHON=$(abspath $(BIN))/python bash .ci/check-packaging

check-git-install:
	PYTHON=$(PYTHON) bash .ci/check-git-install

emulate: build $(VENV)/group-test
	PYTHON=$(abspath $(BIN))/python bash .ci/emulate x86
	PYTHON=$(abspath $(BIN))/python bash .ci/emulate arm

# In an environment of its own, since an instrumented module cannot be imported without its runtime.
sanitize: $(VENV)-sanitize/groups
	PYTHON=$(abspath $(VENV))-sanitize/bin/python bash .ci/sanitize address $(ARGS)
	PYTHON=$(abspath $(VENV))-sanitize/bin/python bash .ci/sanitize thread $(ARGS)

# These three need an NVIDIA GPU, and the race a PyTorch built for CUDA.
test-gpu: build $(VENV)/group-test $(VENV)/group-gpu
	$(BIN)/python -m pytest tests/gpu $(ARGS)

sanitize-gpu: build $(VENV)/group-test $(VENV)/group-gpu
	PYTHON=$(abspath $(BIN))/python bash .ci/sanitize-gpu

race-gpu: build $(VENV)/group-test $(VENV)/group-gpu
	$(BIN)/python -m asv_bench.gpu

docs: build $(VENV)/group-docs
	rm -rf build/docs build/docs-source
	$(BIN)/python docs/site/pages.py build/docs-source
	$(BIN)/python -m sphinx --quiet --fail-on-warning --conf-dir docs/site \
		--doctree-dir build/docs-source/.doctrees build/docs-source build/docs
	@echo "Open build/docs/index.html"

clean:
	rm -rf build dist

%/bin/pip:
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet 'pip>=25.1'

.PRECIOUS: %/bin/pip
$(VENV)/group-%: pyproject.toml | $(VENV)/bin/pip
	$(BIN)/pip install --quiet --group $*
	@touch $@

$(VENV)-adelie/group-peers-adelie: pyproject.toml | $(VENV)-adelie/bin/pip
	$(VENV)-adelie/bin/pip install --quiet --group peers-adelie
	@touch $@

$(VENV)-sanitize/groups $(VENV)-clang/groups: %/groups: pyproject.toml | %/bin/pip
	$*/bin/pip install --quiet --group build --group test
	@touch $@
