"""`lock`, the only command that looks up new inputs and pins their hashes.

`manifests.py` pins a recipe's inputs and the files inside its wheels, and `cuda_versions.py` pins NVIDIA's files.
"""
