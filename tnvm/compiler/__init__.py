"""From a tensor network to a program: plan, instructions, derivatives, layout."""
