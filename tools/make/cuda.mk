# The CUDA backend. `make test-gpu` uses a Python that already has PyTorch for the GPU, and no network.
GPU_PYTHON ?= python3
GPU_PYTHON_VERSION ?= 3.12
GPU_PLATFORM ?= manylinux2014_x86_64
GPU_STEPS ?= cases sanitizer bench

.PHONY: test-gpu gpu-wheels test-cuda-sm90 test-cuda-build test-cuda-shim

test-gpu: ## On a GPU: build offline, run the cases and compute-sanitizer, and hold the speed targets
	GPU_PYTHON="$(GPU_PYTHON)" tools/cuda/test_gpu.sh $(GPU_STEPS)

gpu-wheels: ## Fetch cffi into build/gpu-wheels, for a GPU machine that lacks it and a network
	rm -rf build/gpu-wheels
	$(SYSTEM_PYTHON) -m pip download --quiet --only-binary=:all: --python-version $(GPU_PYTHON_VERSION) \
	  --platform $(GPU_PLATFORM) --dest build/gpu-wheels cffi

test-cuda-sm90: venv ## Compile the CUDA library for sm_90, and check its machine code
	PYTHON=$(PYTHON) tools/cuda/test_builds.sh

test-cuda-build: venv ## The same for every chip, with CUDA 13, with CUDA 12 and for aarch64
	PYTHON=$(PYTHON) tools/cuda/test_builds.sh --full

test-cuda-shim: venv ## Run the whole case table on the CUDA kernels, without a GPU
	$(PYTHON) -m pytest -m full tests/cuda
