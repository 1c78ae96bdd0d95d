"""Finding out why an installed Triton does not work, and mending it: `doctor`, `explain` and `fix`."""
