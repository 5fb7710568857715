"""Closed-form decompositions of gates and of small matrices."""
