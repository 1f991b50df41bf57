"""Validation of the data that the user passes."""
