PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

# Tests start many interpreters, and each would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-libraries lint bench soak

demo: $(READY)
	$(BIN)/memtoll demo

test: $(READY)
	$(BIN)/pytest -q -n auto --maxprocesses 8

# Agents on real memory libraries, each in an environment of its own. Any other that exists is run too.
LIBRARIES ?= mem0 langmem
test-libraries: $(READY) $(LIBRARIES:%=.venv-libraries/%/.ready)
	MEMTOLL_LIBRARY_ENVIRONMENTS=.venv-libraries $(BIN)/pytest -q -n auto --maxprocesses 4 tests/libraries

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.typing $(BIN)/lint-imports --no-logo

bench: $(READY) .venv-mitmproxy/.ready .venv-litellm/.ready
	$(BIN)/python -m benchmarks $(ONLY)

# Studies under random faults, in a mount table of their own so that a small disk can be filled. Linux only.
soak: $(READY)
	unshare -Urm $(BIN)/python -m tests.soak --seed $(or $(SEED),0)

# mitmproxy, for the tests of --intercept and as a benchmark's peer; LiteLLM, as the other peer.
.venv-mitmproxy/.ready:
	"$$(.ci/find-python)" -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet mitmproxy==12.3.2
	@touch $@

.venv-libraries/%/.ready: tests/libraries/requirements/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet -r $<
	@touch $@

.venv-litellm/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'litellm[proxy]==1.108.22'
	@touch $@

$(READY): pyproject.toml setup.py constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "memtoll needs Python 3.11+: make PYTHON=python3.11")'
ifneq ($(shell command -v uv),)
	test -x $(BIN)/python || uv venv --quiet --seed --python $(PYTHON) .venv
	uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e '.[dev]'
else
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
endif
	@touch $@
