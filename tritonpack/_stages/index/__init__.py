"""A static package index: `listing.py` says what is published, `pages.py` renders it, `site.py` writes it."""
