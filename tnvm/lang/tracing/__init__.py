"""From a Python function to a `TracedProgram`: everything that a traced function can call."""
