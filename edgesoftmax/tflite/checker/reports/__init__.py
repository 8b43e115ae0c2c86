"""The forms that a report takes, one to a module."""
