PYTHON ?= python3

# Each Python version has its own environments, as in `make test PYTHON=python3.15`.
VENV := .venv-$(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_python_version())')
PYTEST_PARALLEL := -n auto --maxprocesses 4 --dist worksteal
CONDA_CREATE := micromamba create --quiet --yes --channel conda-forge --prefix
# gensim has no wheel for this version, so its tests and benchmarks use conda-forge's build.
PEER_PYTHON := $(shell cat .python-version)
# The Python version of the GPU machine in docs/gpu.md.
GPU_PYTHON := 3.12

.PHONY: demo test test-all test-peers test-gpu-python test-windows test-arm lint bench bench-env

demo: $(VENV)/demo/ready
	$(VENV)/demo/bin/wordvane demo

test: $(VENV)/test/ready
	$(VENV)/test/bin/pytest $(PYTEST_PARALLEL)

# Also runs the GPU and cluster tests, which skip without PyTorch.
test-all: $(VENV)/test/torch test

# The tests that need gensim itself, or the data that it ships.
test-peers: .venv-conda/test/ready
	.venv-conda/test/bin/python -m pytest $(PYTEST_PARALLEL) -m peers

test-gpu-python: .venv-gpu-python/ready
	PYTHONPATH=src .venv-gpu-python/bin/python -m pytest $(PYTEST_PARALLEL) tests/training/test_gpu.py

# Under Wine, where the tests that need PyTorch or a browser skip.
test-windows: .venv-windows/ready
	.ci/windows -m wordvane demo
	.ci/windows -m pytest

# test_builds.py would compile and run the others again, twice.
test-arm: .venv-arm/ready
	.ci/arm -m pytest tests/kernels --ignore tests/kernels/test_builds.py

lint: $(VENV)/test/ready
	$(VENV)/test/bin/ruff check
	$(VENV)/test/bin/ruff format --check
	$(VENV)/test/bin/mypy
	$(VENV)/test/bin/lint-imports

bench: .venv-conda/bench/ready
	.venv-conda/bench/bin/python benchmarks/headline.py

bench-env: .venv-conda/bench/ready .venv-fasttext/ready

$(VENV)/demo/ready: EXTRAS = plot
$(VENV)/test/ready: EXTRAS = plot,test

$(VENV)/%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable '.[$(EXTRAS)]'
	touch $@

$(VENV)/test/torch: $(VENV)/test/ready
	$(VENV)/test/bin/pip install --quiet --editable '.[gpu]'
	touch $@

.venv-conda/%/ready: pyproject.toml .python-version
	rm -rf $(@D)
	$(CONDA_CREATE) $(CURDIR)/$(@D) python=$(PEER_PYTHON) pip 'gensim>=4.4'
	$(@D)/bin/python -m pip install --quiet --editable '.[plot,wmd,$*]'
	touch $@

# conda-forge has no fastText for PEER_PYTHON, so benchmarks/peers.py runs it in this environment.
.venv-fasttext/ready:
	$(CONDA_CREATE) $(CURDIR)/$(@D) fasttext
	touch $@

# Only the dependencies are installed, as wordvane itself requires a later Python.
.venv-gpu-python/ready: pyproject.toml .venv-uv/bin/uv
	rm -rf $(@D)
	$(CONDA_CREATE) $(CURDIR)/$(@D) python=$(GPU_PYTHON)
	.venv-uv/bin/uv pip install --quiet --only-binary :all: --python $(@D)/bin/python \
		-r pyproject.toml --extra gpu hypothesis pytest pytest-xdist
	touch $@

.venv-windows/ready .venv-arm/ready: .venv-%/ready: pyproject.toml .python-version .venv-uv/bin/uv
	.ci/$* --install
	touch $@

.venv-uv/bin/uv:
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet uv
