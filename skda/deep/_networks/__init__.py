"""Network containers and their construction."""
