"""The programs of `--check torch`, which run inside a rehearsal."""

# Each is a function of `programs.py`. The quickest comes first.
NAMES = ("pointwise", "math", "reduction", "scan", "matmul", "user_kernel", "resnet", "transformer", "flex_attention")
