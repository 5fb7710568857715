"""Adapters for other frameworks. Each is a module of its own, and needs the extra of its name."""
