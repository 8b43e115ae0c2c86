#!/bin/bash
# The TFLite tests on tflite-runtime 2.14, which needs NumPy 1 and Python 3.11 or older. `make test` has LiteRT.
set -euo pipefail
.ci/apt-install build-essential python3-venv

venv=$(mktemp -d)
trap 'rm -rf "$venv"' EXIT
/usr/bin/python3 -m venv "$venv"
"$venv/bin/python" -m pip install --quiet --no-compile . "tflite-runtime==2.14.*" "numpy<2" flatbuffers tqdm \
  pytest pytest-xdist
"$venv/bin/python" -m pytest -n 2 tests/tflite tests/checker
