#!/bin/bash
# The README's first command. pip would build in a temporary folder, which ccache cannot share.
set -euo pipefail
SKBUILD_BUILD_DIR=build/demo make demo
