"""A machine with no GPU, for a Triton to run on. It knows no wheel and no check.

`machine.py` is the way in. The driver's answers come from `_guest/cuda/driver.py`,
and in a rehearsal from `_guest/cuda/rehearsal_driver.py`. `products.py` describes a named GPU.
"""
