"""From a Python function to a `Program`: everything that a traced function can call."""
