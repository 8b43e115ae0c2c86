"""The rules that put linear layers on our kernel."""
