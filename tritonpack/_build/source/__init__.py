"""Compiling a base wheel.

`revision.py` gets the source, `tree.py` prepares it and `compile.py` runs the container.
"""
