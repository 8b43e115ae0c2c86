#!/bin/bash
# What the steps share. They run side by side, so none may change it.
set -euo pipefail
.ci/apt-install build-essential ccache cmake git ninja-build python3-venv
make --jobs=2 --output-sync venv .venv-cross/installed
