"""Self-training on the target, at once or gradually along a domain index."""
