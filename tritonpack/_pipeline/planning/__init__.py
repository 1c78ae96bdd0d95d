"""From `build`'s options to a plan for each wheel, before anything is downloaded."""
