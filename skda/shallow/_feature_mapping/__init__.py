"""Methods that map features between the domains."""
