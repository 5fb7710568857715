"""Circuits as Clifford gates and Pauli rotations, and their simulated annealing."""
