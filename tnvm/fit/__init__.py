"""Instantiation: fit a circuit's parameters to a target."""
