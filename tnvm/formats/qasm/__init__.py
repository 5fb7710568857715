"""OpenQASM 2 and 3. The public names are in `tnvm.qasm`."""
