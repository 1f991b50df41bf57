"""The result of ``estimate_performance``, as attributes, text and HTML."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from skda._utils.report import Block, Report

_MIN_RELIABLE_COVERAGE = 0.5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PerformanceReport(Report):
    """The result of :func:`skda.estimate_performance`.

    Attributes
    ----------
    scores : DataFrame
        A row for each name in ``scoring``: the held-out ``source`` score, and the ``estimate`` of
        the target score with its ``lower`` and ``upper`` bounds. Higher is better.
    gains : DataFrame or None
        The same for the score of ``estimator`` minus that of ``baseline``.
    confidence_level : float
    n_source, n_target, n_labels : int
        The numbers of held-out source samples used, of target samples and of target labels.
    coverage : float
        The fraction of target samples within the support of the source.
    is_label_shift : bool
        Whether the source was weighted by class, and not by a density ratio.
    has_selected_labels : bool
        Whether a test shows that the labelled target samples are no random sample.
    """

    scores: pd.DataFrame
    gains: pd.DataFrame | None
    confidence_level: float
    n_source: int
    n_target: int
    n_labels: int
    coverage: float
    is_label_shift: bool
    has_selected_labels: bool

    _html_class: ClassVar[str] = "skda-performance"

    def _iter_sections(self) -> Iterator[Iterator[Block]]:
        title = f"Estimated target scores, with {100 * self.confidence_level:g}% intervals"
        counts = (
            f"From {self.n_source:,} held-out source samples, and {self.n_target:,} target samples "
            f"with {self.n_labels:,} labels."
        )
        yield iter([title, counts, _format_table(self.scores)])
        if self.gains is not None:
            yield iter(["Gains over the baseline", _format_table(self.gains)])
        yield self._describe_assumptions()

    def _describe_assumptions(self) -> Iterator[Block]:
        yield "Assumptions"
        if self.has_selected_labels:
            yield "The labelled target samples are NOT a random sample, so the estimate is biased."
        elif self.n_labels:
            yield (
                "The labelled target samples are a random sample. They outweigh the source as "
                "their number grows, or if they contradict it."
            )
        if self.n_source == 0:
            return
        unchanged = "P(X | y)" if self.is_label_shift else "P(y | X)"
        yield (
            f"The source samples were not trained on, and {unchanged} is about the same in both "
            "domains. The interval allows for a change in proportion to the shift of the features. "
            "Only target labels can reveal a larger one."
        )
        yield f"The source covers {self.coverage:.0%} of the target." + (
            " Elsewhere the model extrapolates: label a random sample of the target."
            if self.coverage < _MIN_RELIABLE_COVERAGE and not self.n_labels
            else ""
        )


def _format_table(table: pd.DataFrame) -> pd.DataFrame:
    return table.map(lambda x: f"{x:.3f}" if 0.01 <= abs(x) < 1e4 else f"{x:.3g}").reset_index()
