# Everyday commands; each makes the venv that it uses. docs/testing.md says what else each needs.
SYSTEM_PYTHON ?= python3
VENV := .venv
PYTHON := "$(abspath $(VENV))/bin/python"
DEMO_VENV := .venv-demo
PYTEST_ARGS ?=

PACKAGE_SOURCES := pyproject.toml CMakeLists.txt tools/generate_ffi.py \
  $(shell find cmake decoders edgesoftmax native -type f -not -name '*.pyc')
C_SOURCES = $(shell find decoders native tests tools examples -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh')

.PHONY: help demo venv test test-full lint format clean

help: ## List these commands
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /|/' | awk -F'|' '{printf "%-18s %s\n", $$1, $$2}'

demo: $(DEMO_VENV)/installed ## Install the runtime alone, and score a transcript with it
	$(DEMO_VENV)/bin/python examples/speech_confidence.py

venv: $(VENV)/installed ## Build the package into .venv, with the tools for testing

test: venv ## Run the tests
	$(PYTHON) -m pytest -n auto $(PYTEST_ARGS)

test-full: venv ## Run the long campaigns, and make the builds that are only linked: hours
	$(PYTHON) -m pytest -n 2 --full $(PYTEST_ARGS)
	$(MAKE) test-arm-full fuzz-full test-cuda-build
	$(MAKE) test-systems PYTEST_ARGS=--full

lint: venv ## Check style, types and layers
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	@$(VENV)/bin/clang-format --dry-run --Werror $(C_SOURCES)
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

format: $(VENV)/tools ## Format the Python and the C
	$(VENV)/bin/ruff format .
	@$(VENV)/bin/clang-format -i $(C_SOURCES)

clean: ## Remove the venvs and all that was built
	rm -rf build dist .venv*

$(DEMO_VENV)/installed: $(PACKAGE_SOURCES)
	@echo "Installing NumPy and cffi into $(DEMO_VENV), and compiling the C kernels. This takes a few minutes."
	$(SYSTEM_PYTHON) -m venv $(DEMO_VENV)
	$(DEMO_VENV)/bin/python -m pip install .
	touch $@

# The build tools live in the venv, so that a rebuild is incremental.
$(VENV)/tools: pyproject.toml
	@echo "Installing the build tools into $(VENV)."
	$(SYSTEM_PYTHON) -m venv $(VENV)
	$(PYTHON) -m pip install --quiet --no-compile "pip>=23.1" "scikit-build-core>=0.11" cffi cmake ninja
	@echo "Installing the test tools and peers (PyTorch, LiteRT, ONNX Runtime: several GB), and compiling the C kernels."
	$(INSTALL) --no-compile ".[test,lint]" "torch==2.13.0; python_version >= '3.10'"
	touch $@

$(VENV)/installed: $(VENV)/tools $(PACKAGE_SOURCES)
	@echo "Compiling what has changed, and installing edgesoftmax into $(VENV)."
	$(INSTALL) --no-deps .
	touch $@

INSTALL = PATH="$(abspath $(VENV))/bin:$$PATH" $(PYTHON) -m pip install --no-build-isolation \
  --config-settings=build-dir=build/test --config-settings=cmake.define.EDGESOFTMAX_WERROR=ON

include $(wildcard tools/make/*.mk)
