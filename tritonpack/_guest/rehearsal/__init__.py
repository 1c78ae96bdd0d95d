"""The part of a rehearsal that runs inside each Python process of the user's command."""
