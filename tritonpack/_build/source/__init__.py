"""Compiling a core.

`revision.py` gets the source, `tree.py` prepares it and `compile.py` runs the container.
"""
