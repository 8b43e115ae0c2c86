"""Layer norms and RMS norms, in the forms that models give them."""
