"""The vocabulary that every other layer shares: types, tensors, descriptors and errors."""
