"""The rule that puts one attention in the place of a chain."""
