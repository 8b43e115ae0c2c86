"""The public functions, and the plans that run them."""
