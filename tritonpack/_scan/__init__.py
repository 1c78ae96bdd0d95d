"""Reading a Triton wheel once, for all that is later asked of its files."""
