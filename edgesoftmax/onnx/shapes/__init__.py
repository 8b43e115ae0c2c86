"""What can be known of a model's tensors before it runs."""
