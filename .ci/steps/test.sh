#!/bin/bash
# The README's test command.
set -euo pipefail
make test
