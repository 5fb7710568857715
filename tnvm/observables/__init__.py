"""Observables, and their expectation values with gradients."""
