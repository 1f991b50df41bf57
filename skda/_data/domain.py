"""The arguments of ``fit``, before and after validation."""

from dataclasses import dataclass, fields, replace

import numpy as np

from skda._data.labels import factorize_domains
from skda._data.samples import Samples
from skda._data.table import Table, as_table
from skda._utils.types import UserData
from skda._utils.user_warnings import warn_user
from skda.exceptions import NoAdaptationWarning

MIN_TARGET_ROWS = 10


@dataclass(frozen=True)
class FitArguments:
    """The arguments of ``fit`` as the user passed them."""

    X: UserData
    y: UserData
    X_target: UserData = None
    y_target: UserData = None
    sample_weight: UserData = None
    domain: UserData = None
    domain_target: UserData = None

    def get_keywords(self) -> dict[str, UserData]:
        """The keyword arguments that are not ``None``."""
        values = {name: getattr(self, name) for name in FIT_KEYWORDS}
        return {name: value for name, value in values.items() if value is not None}


FIT_KEYWORDS = tuple(field.name for field in fields(FitArguments)[2:])


@dataclass(frozen=True)
class Domain:
    """The validated samples of the source or of the target.

    ``y`` holds the labels of the samples at ``labelled_indices``: class indices, or a column for
    each output. ``domain_codes`` numbers the named domains from 0.
    """

    X: Samples
    y: np.ndarray
    labelled_indices: np.ndarray
    weights: np.ndarray | None = None
    domain_codes: np.ndarray | None = None

    @property
    def table(self) -> Table:
        """``X``, for estimators that accept tables only."""
        return as_table(self.X)

    @property
    def domain_count(self) -> int:
        return 1 if self.domain_codes is None else int(self.domain_codes.max()) + 1

    def keep_labels(self, mask: np.ndarray) -> "Domain":
        """The same samples, with only the labels that ``mask`` selects."""
        return replace(self, y=self.y[mask], labelled_indices=self.labelled_indices[mask])

    def drop_labels(self) -> "Domain":
        return self.keep_labels(np.zeros(len(self.y), bool))

    def take(self, rows: np.ndarray) -> "Domain":
        label_indices = np.full(len(self.X), -1)
        label_indices[self.labelled_indices] = np.arange(len(self.labelled_indices))
        label_indices = label_indices[rows]
        is_labelled = label_indices >= 0
        return Domain(
            self.X.take(rows),
            self.y[label_indices[is_labelled]],
            np.flatnonzero(is_labelled),
            None if self.weights is None else self.weights[rows],
            None if self.domain_codes is None else factorize_domains(self.domain_codes[rows]),
        )


def check_min_target_rows(target: Domain) -> bool:
    """Return whether the target has enough samples to adapt to, and warn if it does not."""
    if len(target.X) >= MIN_TARGET_ROWS:
        return True
    warn_user(
        f"X_target has {len(target.X)} row(s), too few to estimate the target distribution, so "
        f"nothing was adapted. Pass at least {MIN_TARGET_ROWS}.",
        NoAdaptationWarning,
    )
    return False
