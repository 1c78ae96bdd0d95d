"""`index`, `diff` and `rebuild`: what a release manager does with finished wheels."""
