"""A static package index.

`sources.py` finds the wheels to add, and `withdrawal.py` those to yank or remove.
`site.py` writes the files and the PEP 503 pages, and `landing.py` the page for people.
"""
