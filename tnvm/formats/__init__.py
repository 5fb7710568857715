"""Circuits as files: OpenQASM, and tnvm's own JSON format."""
