"""Fits to matrix products, for circuits that are too wide for a dense target."""
