PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SWEEP_TESTS := tests/layers/test_sweeps.py::test_on_the_cpu tests/sweeps \
	tests/inference/test_built_in.py tests/inference/test_zoo.py
COMPILER_TESTS := tests/cpp/process/test_crashes.py tests/cpp/test_commands.py::test_a_gtest_file \
	tests/cuda/test_emulator_build.py::test_host_threads_launch_at_once
STANDIN_TESTS := tests/cuda tests/checks/test_devices.py tests/layers/test_gpu_recorded.py

# `make test-gpu BIN=/path/to/bin` uses that folder's Python as it is, and installs nothing.
extras = $(if $(filter file,$(origin BIN)),$(addprefix $(VENV)/has-,$1))

.PHONY: demo test test-standin test-nvcc test-gpu test-compiler test-sweeps test-verdicts test-audit test-extensions test-manual test-notebook smoke benchmark lint clean

demo: $(VENV)/has-layerkit
	@$(BIN)/python examples/chamfer_story.py
	@printf '\n5. The command line needs no step, and names the cause. It exits 1 on a fail.\n'
	$(BIN)/layerkit check examples/reported_chamfer.py --bottom 2x10x3 --bottom 2x10x3 || [ $$? = 1 ]
ifeq ($(shell uname)$(if $(shell command -v g++),+gcc),Linux+gcc)
	@printf '\n6. A C++ layer is checked as it is, without Caffe. The first build takes a moment.\n'
	$(BIN)/layerkit check examples/cpp/channel_gate_layer.cpp --bottom 2x3x2x2 || [ $$? = 1 ]
	@printf '\n7. One command audits a whole fork, with no inputs given. It writes build/audit.html too.\n'
	@mkdir -p build
	$(BIN)/layerkit audit examples/fork --html build/audit.html || [ $$? = 1 ]
endif

test: $(call extras,test)
	$(BIN)/python -m pytest -n auto

# The device "cuda" without a GPU: real pycuda, on a driver that forwards to the emulator.
test-standin: $(call extras,test)
	$(BIN)/python tests/cuda/standin/run.py -n auto -m gpu $(STANDIN_TESTS)

# C++ layers on the device "cuda" without a GPU: nvcc's objects, on a mock of CUDA's runtime.
test-nvcc: $(call extras,test)
	LAYERKIT_REQUIRE=cuda-emulated,nvcc $(BIN)/python -m pytest tests/cpp/mock_gpu/run_on_mock.py

test-gpu: $(call extras,test cuda)
	LAYERKIT_REQUIRE=cuda $(BIN)/python -m pytest -m gpu --ignore=tests/prototxt

# A few builds of each kind, to try the compiler in CXX.
test-compiler: $(call extras,test)
	LAYERKIT_REQUIRE=cuda-emulated $(BIN)/python -m pytest -m "not gpu" $(COMPILER_TESTS)

# Whole sweeps of the built-in layers, the zoo and the planted bugs, which `make test` samples.
test-sweeps: $(call extras,test)
	$(BIN)/python -m pytest -n auto --whole-sweeps $(SWEEP_TESTS)

# The zoo and the property test of the bound, on as many seeds as docs/method.md cites.
test-verdicts: $(call extras,test)
	$(BIN)/python -m pytest -n auto --seeds 5 tests/checks/test_zoo.py tests/checks/test_bound.py

# The audit of examples/fork, which builds its C++ layers.
test-audit: $(call extras,test)
	LAYERKIT_REQUIRE=cuda-emulated $(BIN)/python -m pytest tests/audits/run_example.py

# torch's CUDA extensions on the emulator, and Triton's kernels in its interpreter.
test-extensions: $(call extras,test peers triton)
	LAYERKIT_REQUIRE=cuda-emulated,torch,triton $(BIN)/python -m pytest tests/extensions/run_*.py

# Every block of the manual.
test-manual: $(call extras,test)
	$(BIN)/python -m pytest -n auto tests/manual/run_pages.py

test-notebook: $(call extras,test notebook)
	$(BIN)/python -m pytest tests/manual/run_notebook.py

smoke: $(call extras,smoke)
	UV=$(BIN)/uv .ci/smoke

benchmark: $(call extras,peers)
	for name in audit checkers cpp extensions layers nets startup sweep; do $(BIN)/python benchmarks/$$name.py || exit; done

lint: $(call extras,lint)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

clean:
	rm -rf $(VENV) build dist

$(VENV)/has-layerkit: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

# One stamp for each extra in pyproject.toml.
$(VENV)/has-%: $(VENV)/has-layerkit
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
