"""From a circuit to the compiler's graph, and to its state or density matrix."""
