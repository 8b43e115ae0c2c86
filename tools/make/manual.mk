.PHONY: bench support-table

bench: venv ## Time every class beside LiteRT, ONNX Runtime and PyTorch
	$(VENV)/bin/edgesoftmax bench $(BENCH_ARGS)

support-table: venv ## Rewrite docs/support.md from the backends' rules
	$(PYTHON) tools/support_table.py
