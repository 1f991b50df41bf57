"""A web page to configure a synthetic shift and compare methods: ``python -m skda.playground``."""
