"""A rehearsal in words. `grid`, `failures` and `account` word it once, and each format only lays that out."""
