"""The validator, which checks every rewrite. It imports nothing from the passes."""
