"""`lock`, the only command that discovers anything.

`manifests.py` pins a recipe's inputs and the files inside its wheels, and `cuda_versions.py` pins NVIDIA's files.
"""
