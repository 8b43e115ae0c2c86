"""Checks each layer of a model on its own, and then runs of layers together."""
