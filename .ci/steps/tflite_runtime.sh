#!/bin/bash
# The TFLite tests on tflite-runtime 2.14, which needs NumPy 1 and Python 3.11 or older. `make test` has LiteRT.
# The checker also meets TFLite Micro's interpreter here.
set -euo pipefail
.ci/apt-install build-essential python3-venv

venv=$(mktemp -d)
trap 'rm -rf "$venv"' EXIT
/usr/bin/python3 -m venv "$venv"
export SKBUILD_BUILD_DIR=build/tflite-runtime # not a temporary folder, which ccache cannot share
"$venv/bin/python" -m pip install --quiet --no-compile . "tflite-runtime==2.14.*" "numpy<2" flatbuffers tqdm \
  pytest pytest-xdist tflite-micro
"$venv/bin/python" -c "from tflite_micro import runtime" # or its test would only be skipped
"$venv/bin/python" -m pytest -n 2 tests/tflite tests/checker
