"""How far to trust a model on the target: its score, its intervals, and which samples to label."""

from skda._utils.exports import set_public_module
from skda.uncertainty._conformal import ConformalClassifier, ConformalRegressor
from skda.uncertainty._estimate import estimate_performance
from skda.uncertainty._predictor import check_model as check_model
from skda.uncertainty._report import PerformanceReport
from skda.uncertainty._selection import Strategy as Strategy
from skda.uncertainty._selection import select_samples

__all__ = [
    "ConformalClassifier",
    "ConformalRegressor",
    "PerformanceReport",
    "estimate_performance",
    "select_samples",
]

set_public_module(__name__)
