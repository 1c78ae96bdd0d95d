"""`verify`. `wheel.py` runs the checks of one wheel, and `run.py` those of a set."""
