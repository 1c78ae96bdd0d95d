"""Finding out why an installed Triton does not work, and repairing it: `doctor` and `fix`."""
