"""`measure`: find which CUDA versions and GPUs a release works with."""
