"""The passes. Each file holds one rule, and says where it comes from."""
