"""A static package index.

`sources.py` finds the wheels to add, `withdrawal.py` those to yank or remove, and `nightlies.py` those to prune.
`consequences.py` says what a withdrawal does to users.
`site.py` writes the files and the pages for installers, and `landing.py` the page for people.
"""
