#!/bin/bash
# Installs the committed tree in each way that users do, and uses it from outside the checkout.
set -euo pipefail
.ci/apt-install clang-19 git

root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Each build unpacks the sources somewhere in $work and compiles two levels below them, so that ccache can share it.
export TMPDIR=$work CCACHE_BASEDIR=$work SKBUILD_BUILD_DIR=build/wheel

# Makes $work/NAME a venv of that Python version: pyenv's if there is one, or else conda-forge's.
make_venv() {
  local name=$1 version=$2 python
  python=$(compgen -G "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version.*/bin/python" | tail -1) || {
    micromamba create --quiet --yes --prefix "$work/python$version" --channel conda-forge "python=$version" pip
    python=$work/python$version/bin/python
  }
  "$python" -m venv "$work/$name"
}

install() { "$work/$1/bin/python" -m pip install --quiet --no-compile "${@:2}"; }
use() { (cd "$work" && "$work/$1/bin/python" -I "$root/tests/install/use_installed.py" "${@:2}"); }

echo "--- a wheel from the sdist, by gcc, on the oldest Python and NumPy"
make_venv oldest 3.9
install oldest build
"$work/oldest/bin/python" -m build --outdir "$work/dist" "$root" >"$work/log" 2>&1 || { cat "$work/log"; exit 1; }
wheel=$(echo "$work"/dist/edgesoftmax-*-py3-none-*.whl)
install oldest "$wheel" "numpy==1.23.*" "cffi==1.15.*" tflite-runtime flatbuffers
use oldest
# The linter lets some syntax pass that 3.9 refuses, and the program above does not import every module.
PYTHONPYCACHEPREFIX=$work/bytecode "$work/oldest/bin/python" -m compileall -q edgesoftmax examples

echo "--- from git, by clang, on a recent Python and the newest NumPy"
make_venv recent 3.13
# The step avx512 compiles those kernels by clang.
CC=clang-19 SKBUILD_CMAKE_DEFINE=EDGESOFTMAX_AVX512=OFF install recent "edgesoftmax[tflite] @ git+file://$root"
use recent

echo "--- on the newest Python, without extras or vector kernels, as on a platform that has no vector header"
make_venv scalar 3.15
SKBUILD_CMAKE_DEFINE="EDGESOFTMAX_X86_64=0;EDGESOFTMAX_AARCH64=0" install scalar "$work"/dist/edgesoftmax-*.tar.gz
use scalar --bare

echo "--- the ONNX tests on the oldest Python, which gets older releases of the ONNX packages"
install oldest "$wheel[onnx,onnxruntime]" pytest
# PyTorch would be a download of several gigabytes, so the files that import it are left out.
onnx_tests=$(find tests/formats tests/onnx* -name 'test_*.py' | sort | xargs grep -LE '^(import|from) torch')
"$work/oldest/bin/python" -m pytest -q $onnx_tests
