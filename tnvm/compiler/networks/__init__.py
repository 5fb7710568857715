"""General tensor networks: their operands, the order of contraction, slices and instructions."""
