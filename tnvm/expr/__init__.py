"""Symbolic tensors, the QGL reader, code generation and the cache of compiled code."""
