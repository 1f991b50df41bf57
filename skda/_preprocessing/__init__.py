"""Conversion of validated tables to numeric matrices."""
