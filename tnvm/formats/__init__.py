"""Circuits as files: OpenQASM 2, and tnvm's own JSON format."""
