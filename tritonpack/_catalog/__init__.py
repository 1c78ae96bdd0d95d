"""Recipes, manifests and the other stored formats, and fetching what they pin."""
