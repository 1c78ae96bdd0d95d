"""Finding out why an installed Triton does not work: `doctor` and `explain`."""
