"""Numerical routines on arrays."""
