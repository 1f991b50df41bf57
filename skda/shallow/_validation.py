"""Validate the samples passed to the public solver functions."""

import numpy as np
from sklearn.utils import check_array

from skda._data.containers import get_column_order, select_frame_columns
from skda._utils.types import UserData


def validate_solver_inputs(X: UserData, X_target: UserData) -> tuple[np.ndarray, np.ndarray]:
    """Convert both to float arrays. The columns of data frames are matched by name."""
    if hasattr(X, "columns") and hasattr(X_target, "columns"):
        order = get_column_order(list(X_target.columns), list(X.columns), "X_target")
        X_target = select_frame_columns(X_target, order)
    source = check_array(X, dtype=np.float64, input_name="X", ensure_min_samples=2)
    target = check_array(X_target, dtype=np.float64, input_name="X_target", ensure_min_samples=2)
    if source.shape[1] != target.shape[1]:
        raise ValueError(
            f"X has {source.shape[1]} columns and X_target has {target.shape[1]}. Pass the same "
            "columns in both."
        )
    return source, target
