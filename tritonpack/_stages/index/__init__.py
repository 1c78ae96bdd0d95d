"""A static package index.

`listing.py` says what is published, `pages.py` renders it, and `site.py` writes it.
"""
