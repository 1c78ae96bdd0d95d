"""Giving a base wheel a toolchain. `wheel.py` does it; `metadata.py` describes the result."""
