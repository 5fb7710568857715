"""Layout and routing: which wire of the machine holds each wire of a circuit, and when."""
