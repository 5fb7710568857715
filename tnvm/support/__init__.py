"""Plumbing that every layer shares: argument checks, files, extras and the host's resources."""
