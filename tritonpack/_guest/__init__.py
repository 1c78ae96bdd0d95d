"""Code that runs in another interpreter. It needs only Python 3.7, and imports nothing from the rest of tritonpack."""
