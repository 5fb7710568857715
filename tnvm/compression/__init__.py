"""`compress`: a shallow circuit for a deep one, or for a matrix product, at any width."""
