"""What each command does, in order. The only layer that chains stages."""
