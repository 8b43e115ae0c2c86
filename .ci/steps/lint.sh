#!/bin/bash
# ruff, clang-format, strict mypy and the check of the layers.
set -euo pipefail
make lint
