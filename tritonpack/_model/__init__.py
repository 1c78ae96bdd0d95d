"""Plain data and pure decisions: recipes, manifests, plans and reports."""
