"""What NVIDIA's driver answers and what it refuses, for `stand_in_driver.py`.

The numbers of attributes and errors are those of cuda.h.
"""
