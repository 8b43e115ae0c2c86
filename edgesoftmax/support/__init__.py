"""Plumbing that knows no tensor."""
