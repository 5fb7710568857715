"""The state-vector simulator, over any device."""
