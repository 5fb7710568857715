"""Synthesis: search for the shortest circuit that makes a target, and simplify it."""
