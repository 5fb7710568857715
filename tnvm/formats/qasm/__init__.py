"""OpenQASM 2. The public names are in `tnvm.qasm`."""
