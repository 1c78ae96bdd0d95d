"""A module for each command. Its `run` does the work, shows the result and returns the exit code.

A command's flags are the options of `run`, after those of the public `FUNCTION` if it has one, which `run` then calls.
"""

SUMMARIES = {
    "build": "make a wheel for a CUDA line, and prove it",
    "verify": "judge any Triton wheel, or a folder or site as a release",
    "rehearse": "run your program or tests as each GPU would see them, with no GPU",
    "pack": "make a wheel of your program's kernels, ready compiled",
    "diff": "show what changed between two wheels, folders or sites, and what it costs users",
    "matrix": "show which Triton works with which CUDA line and GPU",
    "lock": "pin every input's hash in the manifests",
    "measure": "find which CUDA lines and GPUs a Triton works with, for its recipe",
    "resolve": "print the commit that a branch or tag names now",
    "index": "add verified wheels to a static site that pip installs from, or withdraw them",
    "doctor": "find what is wrong with an installed Triton and torch",
    "fix": "mend an installed Triton, so that torch.compile works",
    "explain": "find the root cause in an error log",
    "rebuild": "assemble a wheel again from its record, and compare the bytes",
    "cache": "list, prune or locate the cache",
}

# For the commands that run the user's own, whose form is easier shown than told.
EXAMPLES = {
    "rehearse": 'tritonpack rehearse --gpu T4 "RTX 4090" H100 -- pytest tests',
    "pack": "tritonpack pack --name myapp-kernels --gpu A100 H100 -- python warm_up.py",
}
