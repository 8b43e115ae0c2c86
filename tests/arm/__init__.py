"""`make test-arm` builds for each target and runs emulated_*.py, which `make test` does not collect."""
