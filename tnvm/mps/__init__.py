"""Matrix product states and operators, and the overlaps of circuits with them."""
