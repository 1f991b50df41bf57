"""The result of ``diagnose``, as attributes, text and HTML."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from skda._utils.formatting import format_values
from skda._utils.report import Block, Report
from skda.diagnosis._shift_type import ShiftType
from skda.metrics import MMDResult

_ADVICE: dict[ShiftType, str] = {
    "none": "No adaptation is needed: the two domains are nearly indistinguishable.",
    "label shift": "Label shift: a change in the class priors explains the difference. Use "
    "LabelShiftClassifier, and avoid feature mappings.",
    "reweighting": "Reweighting: the source covers the target, with a different density. Use "
    "ImportanceWeighted or KMM around your model. A flexible model may need neither.",
    "mapping": "Mapping: the marginal distributions changed, but not the dependence between "
    "columns. If the units or the instrument changed, use CORAL or LinearOT. If the population "
    "changed, a mapping would remove a real difference. With a few target labels, AutoAdapt can "
    "distinguish the two.",
    "deep": "Deep methods: much of the target is outside the support of the source, so reweighting "
    "cannot correct the shift. Use AutoAdapt or DANN, and label a few target samples if possible.",
}
_MAX_DISPLAYED_ROWS = 10
_MIN_COVERAGE_FOR_WEIGHTS = 0.05
_MIN_COVERAGE_FOR_PRIORS = 0.5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis(Report):
    """The result of :func:`skda.diagnose`.

    Attributes
    ----------
    n_source, n_target : int
    shifted : bool
        Whether ``p_value`` is at most ``level``.
    p_value, level : float
        Of the hypothesis of no shift, over the domain classifier, the MMD and all columns.
    domain_auc, proxy_a_distance, sliced_wasserstein : float
    mmd : MMDResult
        As in :mod:`skda.metrics`.
    columns : DataFrame
        A row for each column, the most shifted first: whether it ``moved``; a ``p_value`` corrected
        for multiple testing; the ``distance`` from 0 to 1 (Kolmogorov-Smirnov, or total variation
        for categories); a description of the ``change``; the fractions ``missing_source`` and
        ``missing_target``; the fraction ``unseen_share`` of target samples in new categories, and
        the 20 most frequent of those, ``unseen``; whether it is a date, counter or
        ``identifier`` that separates the domains, and is therefore excluded from all tests.
    coverage : float
        The fraction of target samples within the support of the source.
    effective_share : float
        The effective sample size of the importance-weighted source, as a fraction of its size.
    label_shares : DataFrame or None
        The ``source`` prior of each class, or range of a continuous label, and the ``target``
        estimate.
    labels_differ : bool or None
        Whether their total variation distance exceeds both 0.05 and the sampling error.
    labels_explain_shift : bool
        Whether their difference explains the shift. If not, the estimate is approximate.
    family : {"none", "label shift", "reweighting", "mapping", "deep"}
        The methods that suit this shift.
    """

    n_source: int
    n_target: int
    shifted: bool
    p_value: float
    level: float
    domain_auc: float
    proxy_a_distance: float
    sliced_wasserstein: float
    mmd: MMDResult
    columns: pd.DataFrame
    coverage: float
    effective_share: float
    label_shares: pd.DataFrame | None
    labels_differ: bool | None
    labels_explain_shift: bool
    family: ShiftType

    _html_class: ClassVar[str] = "skda-diagnosis"

    @property
    def moved_columns(self) -> list[Hashable]:
        """The names of the shifted columns (indices for an array), the most shifted first."""
        return list(self.columns.index[self.columns["moved"]].tolist())

    @property
    def identifier_columns(self) -> list[Hashable]:
        """The dates, counters and identifiers that separate the domains. No test includes them."""
        is_identifier = self.columns.get("identifier", [])  # absent from reports of release 0.1
        return list(self.columns.index[is_identifier].tolist())

    @property
    def advice(self) -> str:
        """The recommendation for the ``family``."""
        return _ADVICE[self.family]

    def _iter_sections(self) -> Iterator[Iterator[Block]]:
        yield self._describe_distances()
        yield self._describe_columns()
        yield self._describe_coverage()
        if self.label_shares is not None:
            yield self._describe_labels(self.label_shares)
        caveat = "Concept shift, a change in P(y | X), cannot be detected without target labels."
        yield iter(["Advice", self.advice, caveat])

    def _describe_distances(self) -> Iterator[Block]:
        verdict = "The target differs from the source" if self.shifted else "No shift was detected"
        yield f"{verdict} ({_format_p_value(self.p_value)}, level {self.level:g})"
        yield f"{self.n_source:,} source samples and {self.n_target:,} target samples."
        distances = [
            ("domain AUC", f"{self.domain_auc:.3f}", "0.5 identical, 1 disjoint"),
            ("proxy A-distance", f"{self.proxy_a_distance:.3f}", "0 identical, 2 disjoint"),
            ("squared MMD", f"{self.mmd.statistic:.4f}", _format_p_value(self.mmd.pvalue)),
            ("sliced Wasserstein", f"{self.sliced_wasserstein:.3f}", "standard deviations"),
        ]
        yield pd.DataFrame(distances, columns=["measure", "value", "scale"])

    def _describe_columns(self) -> Iterator[Block]:
        shifted = self.columns[self.columns["moved"]]
        yield f"{len(shifted)} of {len(self.columns)} columns shifted"
        displayed = shifted[:_MAX_DISPLAYED_ROWS]
        missing = displayed[["missing_source", "missing_target"]].to_numpy()
        table = {
            "column": [_format_name(name) for name in displayed.index],
            "distance": [f"{distance:.2f}" for distance in displayed["distance"]],
            "change": list(displayed["change"]),
            "missing": ["{:.1%} to {:.1%}".format(*row) if row.any() else "" for row in missing],
        }
        if len(displayed):
            yield pd.DataFrame({header: cells for header, cells in table.items() if any(cells)})
        if len(shifted) > len(displayed):
            yield f"{len(shifted) - len(displayed)} more are in .columns."
        if identifiers := self.identifier_columns:
            names = ", ".join(map(_format_name, identifiers))
            yield (
                "Dates, counters or identifiers that separate the domains, excluded from all "
                f"tests: {names}. A model that uses them must extrapolate."
            )
        has_unseen = (self.columns["unseen_share"] > 0) & ~self.columns.index.isin(identifiers)
        unseen = self.columns[has_unseen].nlargest(_MAX_DISPLAYED_ROWS, "unseen_share")
        for row in unseen[unseen["moved"]].itertuples():
            yield (
                f"{_format_name(row.Index)}: {100 * row.unseen_share:.3g}% of target samples are "
                f"in categories absent from the source, such as {format_values(row.unseen[:3])}."
            )
        if not unseen["moved"].all():
            names = ", ".join(map(_format_name, unseen.index[~unseen["moved"]]))
            yield f"Columns with unseen categories but no significant shift: {names}."

    def _describe_coverage(self) -> Iterator[Block]:
        yield f"The source covers {self.coverage:.0%} of the target"
        if self.coverage >= _MIN_COVERAGE_FOR_WEIGHTS:
            yield f"Importance-weighted, its effective sample size is {self.effective_share:.0%}."
        else:
            yield "Importance weighting cannot correct this shift."

    def _describe_labels(self, priors: pd.DataFrame) -> Iterator[Block]:
        if self.labels_differ:
            yield "The label distribution is estimated to differ"
        elif self.coverage < _MIN_COVERAGE_FOR_PRIORS:
            yield "The label distribution cannot be estimated with so little overlap"
        else:
            yield "No change in the label distribution was detected"
        if not self.shifted:
            return
        differences = (priors["source"] - priors["target"]).abs().to_numpy()
        displayed = priors.iloc[sorted((-differences).argsort()[:_MAX_DISPLAYED_ROWS])]
        yield displayed.map("{:.1%}".format).rename(index=_format_name).reset_index()
        if self.labels_explain_shift:
            yield "This change explains the shift in the features."
        else:
            yield "The estimate is approximate: label shift alone does not explain the difference."


def _format_p_value(value: float) -> str:
    return "p < 0.0001" if value < 1e-4 else f"p = {value:.2g}"


def _format_name(name: Hashable) -> str:
    """Control characters must not reach a terminal."""
    return str(name) if str(name).isprintable() else repr(name)
