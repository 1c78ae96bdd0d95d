"""The probes that compile and launch kernels with the Triton under test."""
