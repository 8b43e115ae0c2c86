"""The vocabulary that every other layer shares: types, tensors, quantization and errors."""
