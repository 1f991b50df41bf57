"""The results of a comparison, and their summary statistics."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd
from scipy import stats

from skda._utils.user_warnings import warn_user
from skda.experiments._export import Cells, format_csv, format_latex, format_markdown
from skda.experiments._store import load_json, save_json, write_text

_MEASURES = ("score", "source_score", "domain_accuracy", "fit_time")
_COLUMNS = ("task", "method", "seed", *_MEASURES, "error", "key", "metric", "fixed_modules")
_UNKNOWN_METRIC_NOTE = (
    "These results do not record their metric, so a mean over tasks could mix accuracy with R². "
    "Call compare again with the same folder to record it."
)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of :func:`compare`.

    Attributes
    ----------
    runs : DataFrame
        A row for each ``task``, ``method`` and ``seed``: its ``score`` on the target,
        ``source_score`` on up to 500 training samples, the critic's last ``domain_accuracy``,
        ``fit_time`` in seconds, the ``error`` if it failed, the ``key`` of its settings, the
        name of its ``metric``, and the ``fixed_modules`` whose initial weights no seed changes.
    baseline : str or None
        The method that gains are measured from.
    """

    runs: pd.DataFrame
    baseline: str | None

    @classmethod
    def of(cls, runs: list[dict[str, Any]], baseline: str | None) -> Self:
        """Make a comparison from a dict for each run."""
        frame = pd.DataFrame(runs, columns=_COLUMNS)
        return cls(frame.astype(dict.fromkeys(_MEASURES, float)), baseline)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """Load the last comparison that finished in the directory ``folder``."""
        return cls.of(**load_json(Path(folder, "comparison.json")))

    def save(self, folder: str | PathLike[str]) -> None:
        """Write ``comparison.json``, ``runs.csv``, ``summary.md`` and ``summary.tex``."""
        runs = self.runs.astype(object).where(self.runs.notna(), None).to_dict("records")
        save_json(Path(folder, "comparison.json"), {"baseline": self.baseline, "runs": runs})
        write_text(Path(folder, "runs.csv"), format_csv(self.runs))
        write_text(Path(folder, "summary.md"), self.to_markdown())
        write_text(Path(folder, "summary.tex"), self.to_latex())

    def summary(self, confidence: float = 0.95, *, by_task: bool = True) -> pd.DataFrame:
        """Means over seeds, with the half-widths of their Student's t confidence intervals.

        Returns
        -------
        DataFrame
            For each task and method: ``score`` and ``score_margin``; ``gain`` over the baseline
            and ``gain_margin``, from differences paired by seed; ``n_seeds`` and ``n_failed``.
            Without ``by_task``, a seed's score is its mean over the tasks of each metric, if none
            of them failed. Margins are NaN with one seed, and so are gains between two metrics.
        """
        if not 0 < confidence < 1:
            raise ValueError(f"confidence must lie between 0 and 1, got {confidence!r}.")
        if not by_task and self._has_unknown_metric():
            warn_user(_UNKNOWN_METRIC_NOTE)
        return _summarize(self._get_scores(by_task), confidence)

    def to_markdown(self, digits: int = 3) -> str:
        """The summary with 95% intervals, and the mean over the tasks that share a metric."""
        return format_markdown(*self._format_cells(digits), self._get_notes())

    def to_latex(self, digits: int = 3) -> str:
        """As :meth:`to_markdown`, as a ``tabular``."""
        return format_latex(*self._format_cells(digits), self._get_notes())

    def _get_scores(self, by_task: bool = True) -> pd.DataFrame:
        """The ``metric``, ``score`` and ``gain`` of each ``task``, ``method`` and ``seed``."""
        runs = self.runs.reindex(columns=["task", "method", "seed", "metric", "score"])
        runs["metric"] = runs["metric"].astype(object).fillna("score")
        keys = ["task", "seed", "metric"]
        is_baseline = runs["method"] == self.baseline
        baseline_scores = runs[keys].merge(runs[is_baseline], how="left", on=keys)["score"]
        runs["gain"] = (runs["score"] - baseline_scores.to_numpy()).mask(is_baseline)
        if by_task:
            return runs
        groups = runs.groupby(["metric", "method", "seed"], sort=False)[["score", "gain"]]
        means = groups.mean(skipna=False).reset_index()
        if means["metric"].nunique() > 1:
            return means.assign(task="all tasks (" + means["metric"] + ")")
        return means.assign(task="all tasks")

    def _has_unknown_metric(self) -> bool:
        """Whether there are several tasks, and a stored run has no ``metric``."""
        metrics = self.runs.reindex(columns=["metric"])
        return bool(self.runs["task"].nunique() > 1 and metrics.isna().any(axis=None))

    def _get_fixed_modules(self) -> dict[str, str]:
        """For each method that has any, the modules whose initial weights no seed changes."""
        return dict(self.runs.reindex(columns=["method", "fixed_modules"]).dropna().to_numpy())

    def _get_notes(self) -> list[str]:
        notes = [_UNKNOWN_METRIC_NOTE] if self._has_unknown_metric() else []
        if fixed := [f"{method} ({names})" for method, names in self._get_fixed_modules().items()]:
            notes.append(
                f"Every seed starts from the same weights in {', '.join(fixed)}. The intervals "
                "exclude the variance of that initialization."
            )
        return notes

    def _format_cells(self, digits: int) -> tuple[Cells, Cells]:
        """The name columns and the number columns of the summary table, with their headers."""
        scores = self._get_scores()
        if not self._has_unknown_metric():
            task_counts = scores.groupby("metric")["task"].nunique()
            means = self._get_scores(by_task=False)
            scores = pd.concat([scores, means[means["metric"].map(task_counts) > 1]])
        summary = _summarize(scores, 0.95)
        numbers = [
            [
                _format_interval(row.score, row.score_margin, digits),
                _format_interval(row.gain, row.gain_margin, digits, sign="+"),
                f"{row.n_seeds} ({row.n_failed} failed)" if row.n_failed else str(row.n_seeds),
            ]
            for row in summary.itertuples()
        ]
        names = [("Task", "Method"), *summary.index]
        if scores["metric"].nunique() > 1:
            metrics = scores.groupby(["task", "method"], sort=False)["metric"].first()
            names = [(*row, cell) for row, cell in zip(names, ["Metric", *metrics], strict=True)]
        return names, [("Score", "Gain", "Seeds"), *numbers]

    def __repr__(self) -> str:
        return self.to_markdown()

    def _repr_markdown_(self) -> str:
        return self.to_markdown()


def _summarize(scores: pd.DataFrame, confidence: float) -> pd.DataFrame:
    groups = scores.groupby(["task", "method"], sort=False)
    summary = pd.DataFrame()
    for measure in ("score", "gain"):
        values = groups[measure]
        t_quantiles = stats.t.ppf((1 + confidence) / 2, values.count() - 1)
        summary[measure] = values.agg(pd.Series.mean)
        summary[f"{measure}_margin"] = t_quantiles * values.agg(pd.Series.sem)
    summary["n_seeds"] = groups["score"].count()
    summary["n_failed"] = groups.size() - summary["n_seeds"]
    return summary


def _format_interval(mean: float, margin: float, digits: int, sign: str = "") -> str:
    parts = (f"{mean:{sign}.{digits}f}", f"{margin:.{digits}f}")
    return " ± ".join(part for part in parts if "nan" not in part)
