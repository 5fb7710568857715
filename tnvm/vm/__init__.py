"""The virtual machine: SIMD primitives, a kernel for each opcode, the interpreter, and `VM`."""
