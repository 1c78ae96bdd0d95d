"""The user's own kernels: rehearsing the program that launches them."""
