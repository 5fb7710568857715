"""`optimize`: the same circuit with fewer entanglers. docs/architecture.md has the outline."""
