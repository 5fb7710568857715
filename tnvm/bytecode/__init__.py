"""The opcodes, programs made of them, and the verifier, listing and reference interpreter."""
