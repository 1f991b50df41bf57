"""Entry point for tools that predate pyproject.toml, where the metadata lives."""

from setuptools import setup

setup()
