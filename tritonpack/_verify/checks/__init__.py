"""A module for each group of checks. `register.toml` describes every check."""
