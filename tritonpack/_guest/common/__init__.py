"""What all code that runs in another interpreter shares."""
