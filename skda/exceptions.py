"""Warnings that skda raises."""

__all__ = ["NoAdaptationWarning"]


class NoAdaptationWarning(UserWarning):
    """A fit had too few target samples to adapt to, or ignored an argument that describes them."""
