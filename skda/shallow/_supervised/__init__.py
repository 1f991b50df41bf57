"""Methods that require target labels."""
