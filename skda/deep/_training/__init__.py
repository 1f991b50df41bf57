"""The training loop, criteria and optimizer."""
