"""One module for each deep method: its criterion, parameters and public classes."""
