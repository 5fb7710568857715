"""The structure search: which entanglers go where."""
