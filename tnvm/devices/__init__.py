"""Where a state lives and its programs run."""
