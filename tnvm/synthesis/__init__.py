"""StructureSearch for the shortest circuit that makes a target, and write it as a person would."""
