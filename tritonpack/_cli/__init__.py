"""The command line: finding the command, parsing its arguments, and turning an error into an exit code."""
