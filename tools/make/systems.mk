# Windows, macOS, Android and musl. docs/systems.md is the manual.
# PYTEST_ARGS=--full adds the other processors and macOS.
.PHONY: test-systems

test-systems: venv $(CROSS_VENV)/installed ## Build for Windows, Android and musl, and run the results under Wine and QEMU
	$(call expect_tool,wine,wine wine64)
	$(call expect_tool,qemu-arm,qemu-user)
	$(call expect_tool,clang-19,clang-19)
	$(call expect_tool,ld.lld-19,lld-19)
	$(call expect_tool,llvm-nm-19,llvm-19)
	$(VENV)/bin/mypy --platform win32 --cache-dir build/mypy-win32
	$(in_cross_venv) $(PYTHON) -m pytest -n 2 --dist loadfile tests/systems/cross_*.py $(PYTEST_ARGS)
