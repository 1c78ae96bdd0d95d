"""The cures that `doctor`, `explain` and `fix` share: their steps, which wheel they install, and their commands."""
