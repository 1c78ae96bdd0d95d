"""A machine with no GPU, for a Triton to run on. It knows no wheel and no check."""
