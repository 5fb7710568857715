"""Simulate a `TracedProgram`, count its gates or write out its circuit."""
