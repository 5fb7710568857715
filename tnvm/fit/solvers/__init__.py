"""The local solvers, and the rule that chooses among them."""
