"""Putting our operators into a whole model."""
