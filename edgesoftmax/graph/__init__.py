"""Networks: their layers, the optimiser, and running them across backends."""
