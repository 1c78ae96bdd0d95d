"""`fix`: diagnose an environment, show a plan, carry it out undoably, and check again."""
