"""Numerical resynthesis of windows on two to four wires, in compiled code."""
