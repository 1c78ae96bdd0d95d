"""The public functions, one to a module. The command line takes its flags from their parameters, and calls them."""
