"""Benchmarks beside LiteRT, ONNX Runtime and PyTorch. `edgesoftmax bench` is their interface."""
