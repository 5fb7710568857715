"""Gates, channels, the gate table, circuits and their parameters."""
