"""Running passes: partitioning, sharing out the budget, and accepting rewrites."""
