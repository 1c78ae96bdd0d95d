"""`build`: plan, get each base wheel, transform it, assemble the new wheel and verify it."""
