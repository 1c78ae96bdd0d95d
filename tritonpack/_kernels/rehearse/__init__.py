"""`rehearse`: the user's command on each simulated GPU."""
