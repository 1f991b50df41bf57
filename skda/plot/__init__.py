"""Plots of models and shifts, in the style of scikit-learn's displays.

A class method computes the values and draws them. The display stores the values, and ``plot(ax)``
draws them again. This needs the ``plot`` extra.
"""

from skda._utils.exports import set_public_module
from skda.plot._base import make_figure as make_figure
from skda.plot._base import scatter_domains as scatter_domains
from skda.plot._boundary import BoundaryDisplay, PanelsDisplay
from skda.plot._columns import ColumnShiftDisplay
from skda.plot._comparison import ComparisonDisplay
from skda.plot._coverage import CoverageDisplay
from skda.plot._features import FeatureDisplay
from skda.plot._label_curve import LabelCurveDisplay
from skda.plot._performance import PerformanceDisplay
from skda.plot._reliability import ReliabilityDisplay
from skda.plot._scores import ConfusionDisplay, IndexScoreDisplay, SelfCorrelationDisplay
from skda.plot._training import HistoryDisplay, WeightDisplay

__all__ = [
    "BoundaryDisplay",
    "ColumnShiftDisplay",
    "ComparisonDisplay",
    "ConfusionDisplay",
    "CoverageDisplay",
    "FeatureDisplay",
    "HistoryDisplay",
    "IndexScoreDisplay",
    "LabelCurveDisplay",
    "PanelsDisplay",
    "PerformanceDisplay",
    "ReliabilityDisplay",
    "SelfCorrelationDisplay",
    "WeightDisplay",
]

set_public_module(__name__)
