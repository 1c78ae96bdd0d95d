"""A static package index.

`sources.py` finds the wheels to add, `withdrawal.py` those to yank or remove, and `nightlies.py` those to prune.
`site.py` writes the files and the PEP 503 pages, and `landing.py` the page for people.
"""
