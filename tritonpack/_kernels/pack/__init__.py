"""`pack`: a wheel of the kernels that a command compiles."""
