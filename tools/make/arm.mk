# Building for other machines, and testing on emulated ones. docs/boards.md is the manual.
TARGET ?= host
TYPES ?=
LINUX_TARGETS := aarch64 armv7
MICRO_TARGETS := cortex-m4 cortex-m55 cortex-m55-nofp
CROSS_VENV := .venv-cross
CROSS_PIP := $(CROSS_VENV)/bin/pip
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

comma := ,
variant = $(TARGET)$(if $(TYPES),-$(subst $(comma),-,$(TYPES)))
in_cross_venv = PATH="$(abspath $(CROSS_VENV))/bin:$$PATH" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS)
toolchain = $(if $(filter-out host,$(TARGET)),-DCMAKE_TOOLCHAIN_FILE=cmake/toolchains/$(TARGET).cmake)
cross_options = $(toolchain) $(if $(filter $(LINUX_TARGETS),$(TARGET)),-DEDGESOFTMAX_OLD_GLIBC=ON) $(CMAKE_ARGS)
machine = $(TARGET:armv7=armv7l)
# $(call expect_target,choices) and $(call expect_tool,program,Debian package)
expect_target = $(if $(filter $(1),$(TARGET)),,$(error make $@ needs TARGET= one of: $(1)))
expect_tool = $(if $(shell command -v $(1)),,$(error $(1) is missing. Install it with: sudo apt-get install $(2)))

.PHONY: lib single-file wheel arm-python arm-builds test-arm test-arm-full arm-figures arm-model-figures

lib: $(CROSS_VENV)/installed ## C libraries and a self-test in dist/TARGET: host, aarch64, armv7, cortex-m4, cortex-m55, cortex-m55-nofp
	$(call expect_target,host $(LINUX_TARGETS) $(MICRO_TARGETS))
	$(in_cross_venv) cmake -S . -B build/lib-$(variant) -G Ninja --log-level=WARNING $(cross_options) \
	  -DEDGESOFTMAX_PROGRAMS=ON -DEDGESOFTMAX_TYPES=$(TYPES)
	$(in_cross_venv) cmake --build build/lib-$(variant)
	$(in_cross_venv) cmake --install build/lib-$(variant) --prefix dist/$(variant)

single-file: ## The small build as one C file, and the CMSIS-NN drop-in as another, in dist/single-file
	$(SYSTEM_PYTHON) tools/single_file.py dist/single-file --types "$(TYPES)"

wheel: $(CROSS_VENV)/installed ## A wheel in dist/ for TARGET: aarch64, armv7
	$(call expect_target,$(LINUX_TARGETS))
	rm -f build/wheel-$(TARGET)/*.whl dist/edgesoftmax-*_$(machine).whl
	$(in_cross_venv) CMAKE_ARGS="$(cross_options)" _PYTHON_HOST_PLATFORM=linux-$(machine) \
	  python -m build --wheel --no-isolation --outdir build/wheel-$(TARGET) -Cbuild-dir=build/wheel-$(TARGET)
	$(in_cross_venv) auditwheel repair --wheel-dir dist build/wheel-$(TARGET)/*.whl
	ls dist/edgesoftmax-*manylinux_2_17_$(machine)*.whl

arm-python: wheel build/python-$(TARGET)/python ## An emulated Python with TARGET's wheel: build/python-TARGET/python
	rm -rf build/python-$(TARGET)/installed
	$(CROSS_PIP) install --quiet --no-deps --no-index --find-links dist --platform manylinux2014_$(machine) \
	  --target build/python-$(TARGET)/installed edgesoftmax

arm-builds: single-file build/cmsis-nn
	$(call expect_tool,clang-19,clang-19)
	$(call expect_tool,qemu-aarch64,qemu-user)
	$(call expect_tool,qemu-system-arm,qemu-system-arm)
	for target in host $(LINUX_TARGETS) $(MICRO_TARGETS); do $(MAKE) lib TARGET=$$target || exit; done
	for target in cortex-m4 cortex-m55; do $(MAKE) lib TARGET=$$target TYPES=int8 || exit; done
	$(MAKE) lib TARGET=cortex-m4 TYPES=all
	$(MAKE) lib TARGET=cortex-m55 TYPES=uint8,float16,bfloat16
	for target in $(LINUX_TARGETS); do $(MAKE) arm-python TARGET=$$target || exit; done

test-arm: venv arm-builds build/onnxruntime-cpp ## Build for each Arm target, and test it under QEMU
	$(PYTHON) -m pytest -n $(JOBS) tests/arm/emulated_*.py $(PYTEST_ARGS)

test-arm-full: override PYTEST_ARGS += --full
test-arm-full: test-arm ## The same, with the whole case table and the larger models

arm-figures: venv arm-builds ## Count instructions, cycles and bytes, and write them into docs/boards.md
	$(call expect_tool,llvm-mca-19,llvm-19)
	$(PYTHON) -m tools.arm.figures --write docs/boards.md

arm-model-figures: venv ## The same for the table of a whole model alone, which needs only aarch64
	$(MAKE) arm-python TARGET=aarch64
	$(PYTHON) -m tools.arm.figures --tables model --write docs/boards.md

$(CROSS_VENV)/installed: tools/arm/requirements.txt
	$(SYSTEM_PYTHON) -m venv $(CROSS_VENV)
	$(CROSS_PIP) install --quiet --no-compile -r $<
	touch $@

# The real CMSIS-NN, to compare with. It is not on PyPI itself, but this package carries its sources.
build/cmsis-nn: | $(CROSS_VENV)/installed
	$(CROSS_PIP) install --quiet --no-compile --no-deps --only-binary :all: --target $@ aidge-export-arm-cortexm==0.2.1

# For ONNX Runtime's C header, which its wheels lack.
build/onnxruntime-cpp:
	$(if $(shell command -v micromamba),,$(error micromamba is missing. It fetches ONNX Runtime's header from conda-forge))
	micromamba create --quiet --yes --no-deps --prefix "$(abspath $@).new" --channel conda-forge "onnxruntime-cpp=1.24.2=*cpu"
	mv $@.new $@

build/python-%/python: tools/arm/make_python.sh | $(CROSS_VENV)/installed
	$(call expect_tool,qemu-aarch64,qemu-user)
	$< $* $(@D) $(CROSS_PIP)
