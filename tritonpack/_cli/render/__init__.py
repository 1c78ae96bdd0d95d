"""Results as lines of text for a person. A command imports only the module for its own result."""
