"""Attribute warnings to the user's call."""

import os
import warnings
from pathlib import Path

import joblib
import sklearn

# Wrappers in scikit-learn and joblib often stand between the user's call and skda.
_SKIPPED_PREFIXES = tuple(
    f"{directory}{os.sep}"
    for directory in (Path(__file__).parents[1], *sklearn.__path__, *joblib.__path__)
)


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning at the innermost frame outside skda, scikit-learn and joblib."""
    warnings.warn(message, category, skip_file_prefixes=_SKIPPED_PREFIXES)
