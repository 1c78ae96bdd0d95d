"""The only stage that discovers anything.

`manifests.py` pins a recipe's inputs, `cuda_versions.py` NVIDIA's files and `file_lists.py` what is
inside wheels. `artifacts.py` finds the files of one origin or requirement for them.
"""
