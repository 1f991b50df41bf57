"""Format values for messages."""

from collections.abc import Sequence

import numpy as np


def format_values(values: Sequence[object] | np.ndarray, max_count: int = 20) -> str:
    """The comma-separated ``repr`` of up to ``max_count`` values, and the number of the others."""
    text = ", ".join(repr(v.item() if isinstance(v, np.generic) else v) for v in values[:max_count])
    return text if len(values) <= max_count else f"{text} and {len(values) - max_count} more"
