"""The commands that keep recipes, manifests and the cache up to date."""
