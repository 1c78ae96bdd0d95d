"""Compiling a core: `revision.py` gets the source, `tree.py` prepares it, `compile.py` runs the container."""
