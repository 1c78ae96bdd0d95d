"""What a Triton needs, and whether it is compatible with a machine. Nothing here reads a file or runs a program."""
