"""Giving a core a toolchain. `wheel.py` does it; `metadata.py` and `sbom.py` describe it."""
