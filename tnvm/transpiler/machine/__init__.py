"""What a machine allows: `Hardware`, and its gates as the passes see them."""
