"""One file for each opcode.

`encode(op, dtype)` turns an op into a table of integers, once. `kernel(table, ...)` reads it
on every run. Kernels check no bounds and allocate nothing; the verifier vouches for their operands.
"""
