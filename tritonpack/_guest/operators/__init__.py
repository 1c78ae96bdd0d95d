"""True values for torch's own CUDA operators, computed on the CPU over the same memory.

These modules import torch, so none is imported before the program has done so.
"""
