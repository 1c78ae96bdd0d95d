"""Parsing arguments and showing results. The only layer that prints."""
