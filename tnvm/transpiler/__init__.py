"""The transpiler: a pipeline of passes over one intermediate representation. See `optimize`."""
