"""The steps that make, check and publish a wheel."""
