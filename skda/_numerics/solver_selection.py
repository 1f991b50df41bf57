"""Select the exact or the approximate solver from the problem size."""

from typing import Literal, get_args

from skda._utils.sklearn_compat import StrOptions

Solver = Literal["auto", "exact", "approximate"]
SOLVERS = StrOptions(set(get_args(Solver)))


def should_solve_exactly(solver: Solver, size: int, max_auto_size: int, max_size: int) -> bool:
    if solver == "exact" and size > max_size:
        raise ValueError(
            f"solver='exact' needs quadratic memory and supports at most {max_size} samples, got "
            f"{size}. Use solver='auto'."
        )
    return solver == "exact" or (solver == "auto" and size <= max_auto_size)
