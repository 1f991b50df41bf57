"""Methods that weight the source samples."""
