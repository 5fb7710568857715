"""Gates and channels: how they are defined, combined and recognised, and the gate table."""
