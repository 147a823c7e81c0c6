# `make demo` and `make test` set up all they need, in $(VENV) and build/.

PYTHON ?= python3
VENV ?= .venv
JAX_VERSION ?=
PYTEST_ARGS ?=

WORK := build/$(notdir $(VENV))
BUILDER := $(WORK)/builder
SOURCES := CMakeLists.txt pyproject.toml $(shell find cmake cpp include src -type f ! -name '*.pyc')
CPP_FILES := $(shell find cpp examples include tests -name '*.cc' -o -name '*.cu' -o -name '*.h')

# CUDA 13 needs driver 580. Without a GPU, the tests still need NVRTC.
DRIVER := $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | grep -om1 '^[0-9]\+')
JAX_EXTRA := $(if $(DRIVER),$(shell [ $(DRIVER) -ge 580 ] && echo '[cuda13]' || echo '[cuda12]'))
NVRTC := $(if $(DRIVER),,nvidia-cuda-nvrtc)

.PHONY: demo test vendors lint format sanitize clean

# With two jobs, Python's packages are fetched while the C++ is built.
demo:
	$(MAKE) -j2 --no-print-directory $(VENV)/.demo
	$(VENV)/bin/python examples/hires.py

test:
	$(MAKE) -j2 --no-print-directory $(VENV)/.shoal
	OPENBLAS_NUM_THREADS=1 $(VENV)/bin/pytest -q -n auto --maxprocesses 16 --dist worksteal $(PYTEST_ARGS)

# With SHOAL_TEST_VENDORS=build/vendors, `test` and `lint` then use AMD's and NVIDIA's own libraries.
vendors: $(VENV)/.jax
	.ci/install-vendors build/vendors $(VENV)

lint: $(VENV)/.shoal $(VENV)/.lint
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/clang-format --dry-run --Werror $(CPP_FILES)
	.ci/clang-tidy $(VENV)/bin/clang-tidy $(WORK)/cmake \
	  $$($(VENV)/bin/python -c 'import jax; print(jax.ffi.include_dir())')
	.ci/check-isa-symbols $(WORK)/cmake

format: $(VENV)/.lint
	$(VENV)/bin/ruff format
	$(VENV)/bin/clang-format -i $(CPP_FILES)

# Needs a GPU and the CUDA toolkit. XLA's own allocator would hide where each array ends, and
# racecheck crashes in some of XLA's command buffers. Both tools crash on XLA's form of the fused
# functions, so that runs on the CPU. XLA's compiles have hung with child processes tracked.
SANITIZER := XLA_PYTHON_CLIENT_ALLOCATOR=platform XLA_FLAGS=--xla_gpu_enable_command_buffer= \
  SHOAL_TEST_REFERENCE=cpu compute-sanitizer --error-exitcode 1 --kernel-name kns=shoal_ \
  --report-api-errors no --target-processes application-only
sanitize: $(VENV)/.shoal
	for tool in memcheck racecheck; do \
	  $(SANITIZER) --tool $$tool \
	    $(VENV)/bin/pytest -q -m "not native" tests/linalg/test_hard_*.py tests/linalg/test_accuracy.py \
	    tests/linalg/test_orthogonal.py tests/linalg/test_eig.py tests/linalg/test_banded.py \
	    tests/linalg/test_matrix_functions.py tests/linalg/test_pullbacks.py \
	    -k "test_hard or coincide or test_pullbacks or test_shapes or test_kernels or fills or test_many_right or option or permutation or rectangular or chip or reflectors" || exit; \
	  $(SANITIZER) --tool $$tool \
	    $(VENV)/bin/pytest -q -m "not native" tests/fuse/test_r*.py \
	    -k "programs or groups or arrays or solvers or decompositions or functions" || exit; \
	done

clean:
	rm -rf $(VENV) $(WORK)

# The demo checks its results with SciPy, which JAX 0.12.2 and later do not bring.
$(VENV)/.jax: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q "pip>=25.1" "jax$(JAX_EXTRA)$(if $(JAX_VERSION),==$(JAX_VERSION))" scipy tqdm
	touch $@

$(VENV)/.test: $(VENV)/.jax
	$(VENV)/bin/pip install -q --group test $(NVRTC)
	touch $@

# After .test, so that two runs of pip do not write to one environment at once.
$(VENV)/.lint: $(VENV)/.test
	$(VENV)/bin/pip install -q --group lint
	touch $@

# The build has an environment of its own, with the oldest jaxlib. Keeping it makes rebuilds quick.
$(BUILDER)/.ready: pyproject.toml
	$(PYTHON) -m venv $(BUILDER)
	$(BUILDER)/bin/pip install -q "pip>=25.1" cmake ninja $$($(BUILDER)/bin/python -c \
	  'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"])')
	touch $@

# The tests need the kernels for all instruction sets, and the demo only this CPU's best.
$(WORK)/%/.wheel: $(BUILDER)/.ready $(SOURCES)
	rm -rf $(@D)
	PATH="$(abspath $(BUILDER))/bin:$$PATH" $(BUILDER)/bin/pip wheel -q --no-deps --no-build-isolation \
	  -C build-dir=$(WORK)/cmake -C cmake.define.SHOAL_ISAS=$* --wheel-dir $(@D) .
	touch $@

$(VENV)/.demo: $(VENV)/.jax $(WORK)/best/.wheel
	rm -f $(VENV)/.shoal
	$(VENV)/bin/pip install -q --no-deps --force-reinstall $(WORK)/best/*.whl
	touch $@

# After .test, as for .lint.
$(VENV)/.shoal: $(VENV)/.test $(WORK)/all/.wheel
	$(VENV)/bin/pip install -q --no-deps --force-reinstall $(WORK)/all/*.whl
	touch $@
