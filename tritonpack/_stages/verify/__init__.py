"""Judging wheels. `wheel.py` runs the checks of one wheel, `release.py` those of a set."""
