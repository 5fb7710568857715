"""Benchmarks of tnvm beside its peers. Run `python -m bench --help`."""
