"""Multistart: many local descents, on one thread or several."""
