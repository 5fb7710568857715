"""Objectives, solvers, restarts and fan-out."""
