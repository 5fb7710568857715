"""`optimize`: the same circuit with fewer entanglers. docs/optimization.md has the outline."""
