"""The probes with which `doctor` inspects an environment."""
