"""Giving a core a toolchain. `wheel.py` does it; `metadata.py` describes the result."""
