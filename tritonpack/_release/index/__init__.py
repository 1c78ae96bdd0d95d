"""A static package index.

`listing.py` says what is published, `pages.py` renders it, and `site.py` writes it.
`nightlies.py` and `withdrawal.py` decide what leaves it, and `promotion.py` what another site takes from it.
"""
