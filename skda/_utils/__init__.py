"""General utilities that know nothing of domains."""
