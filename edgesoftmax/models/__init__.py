"""What loaded and accelerated models have in common, whichever engine runs them."""
