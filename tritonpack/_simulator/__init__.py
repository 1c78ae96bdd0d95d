"""A machine with no GPU, for a Triton to run on. It knows no wheel and no check.

Start at `machine.py`. `gpu_models.py` describes a named GPU, and `_guest/cuda/driver.py` answers the library's calls.
"""
