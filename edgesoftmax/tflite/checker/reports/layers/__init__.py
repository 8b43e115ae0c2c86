"""The reports on the layers of a model."""
