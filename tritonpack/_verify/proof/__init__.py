"""Running a wheel's own code with no GPU. `sandbox.py` sets it up, and `run.py` takes the steps."""
