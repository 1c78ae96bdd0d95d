"""What `doctor`, `explain` and `fix` share: a remedy's steps, its wheel, and its commands.

Nothing here looks at an environment, since `explain` has only a log to go by.
"""
