"""A simulation of NVIDIA's driver: what it answers, and what it refuses.

The numbers of attributes and errors are those of cuda.h.
"""
