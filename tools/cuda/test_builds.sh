#!/bin/bash
# Compiles the CUDA library for sm_90, loads it and checks its machine code. Needs an x86-64 host.
# With --full it compiles for every chip, and also for aarch64 and with CUDA 12, which need g++-aarch64-linux-gnu and
# micromamba. A warning, a register spill or a use of local memory fails. The toolkits go in build/.
set -euo pipefail
cd "$(dirname "$0")/../.."

python=${PYTHON:-python3}
work=$PWD/build/cuda-builds
export PATH=$(dirname "$python"):$PATH

if [ "${1:-}" = --full ]; then
  full=true wheel_build=build/cuda-every-chip expected_chips="sm_75 sm_80 sm_87 sm_90 sm_100 sm_110 sm_120"
else
  full=false wheel_build=build/cuda-sm90 expected_chips=sm_90
  export CUDAARCHS=90-real
fi

fetch() { # FOLDER PIP-ARGUMENTS...
  [ -d "$work/$1" ] || "$python" -m pip install --quiet --no-deps --only-binary=:all: --target "$work/$1" "${@:2}"
}

compile() { # FOLDER CMAKE-ARGUMENTS...
  cmake -S . -B "$work/$1" -G Ninja --log-level=WARNING -DEDGESOFTMAX_CUDA=ON -DEDGESOFTMAX_WERROR=ON "${@:2}"
  cmake --build "$work/$1" --target edgesoftmax_cuda
}

fetch cuda13 nvidia-{cuda-nvcc,cuda-crt,nvvm}==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85
cuda13=$work/cuda13/nvidia/cu13
ln -sfn lib "$cuda13/lib64" # where nvcc looks

echo "--- CUDA 13, as users install it"
rm -rf "$work/site"
EDGESOFTMAX_CUDA=ON CUDACXX=$cuda13/bin/nvcc "$python" -m pip install --quiet --no-deps --no-build-isolation \
  --config-settings=build-dir=$wheel_build --config-settings=cmake.define.EDGESOFTMAX_WERROR=ON --target "$work/site" .
(cd "$work/site" && "$python" -m edgesoftmax info) | tee "$work/info.txt"
grep -E 'no NVIDIA driver|found a driver|sm_[0-9]+' "$work/info.txt" >/dev/null

echo "--- Its chips, and the cost of an element"
fetch readers nvidia-cuda-{cuobjdump,nvdisasm}==13.2.86
PATH=$work/readers/nvidia/cu13/bin:$PATH
library=$work/site/_edgesoftmax/libedgesoftmax_cuda.so
chips=$(cuobjdump --list-elf "$library" | grep -oE 'sm_[0-9]+' | sort -uV | xargs)
echo "$chips"
[ "$chips" = "$expected_chips" ]
"$python" tools/cuda/machine_code.py "$library"

$full || exit 0

echo "--- CUDA 13, for Jetson Orin"
fetch aarch64 --platform manylinux2014_aarch64 nvidia-cuda-runtime==13.0.96
compile orin -DCMAKE_TOOLCHAIN_FILE="$PWD/cmake/toolchains/aarch64.cmake" -DCMAKE_CUDA_ARCHITECTURES=87 \
  -DCMAKE_CUDA_COMPILER="$cuda13/bin/nvcc" -DCMAKE_CUDA_HOST_COMPILER=aarch64-linux-gnu-g++ \
  -DCMAKE_CUDA_FLAGS="-I$cuda13/include -L$work/aarch64/nvidia/cu13/lib"
readelf --file-header "$work/orin/native/cuda/libedgesoftmax_cuda.so" | grep AArch64

echo "--- CUDA 12.2, as in JetPack 6.0"
if [ ! -x "$work/cuda12/bin/nvcc" ]; then
  if ! command -v micromamba >/dev/null; then
    echo "NVIDIA's wheels have no nvcc 12. Install micromamba, which fetches conda-forge's." >&2
    exit 1
  fi
  rm -rf "$work/cuda12"
  micromamba create --quiet --yes --no-deps --prefix "$work/cuda12" --channel conda-forge \
    cuda-{nvcc-tools,nvvm-tools,nvvm-impl,crt-tools}=12.2 cuda-{crt-dev,nvcc-dev,cudart-dev,cudart-static,cccl}_linux-64=12.2
fi
compile twelve -DCMAKE_CUDA_COMPILER="$work/cuda12/bin/nvcc" -DCMAKE_CUDA_ARCHITECTURES='87-real;90-real'
