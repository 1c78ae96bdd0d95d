"""What changed between two wheels or two sets of them, and which of it hurts a user."""
