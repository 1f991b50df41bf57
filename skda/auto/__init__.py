"""Estimators that select and combine adaptation methods automatically."""

from skda._utils.exports import set_public_module
from skda.auto._array_models import ArrayClassifier as ArrayClassifier
from skda.auto._array_models import ArrayRegressor as ArrayRegressor
from skda.auto._auto_adapt import AutoAdaptClassifier, AutoAdaptRegressor
from skda.auto._temporal import TemporalClassifier as TemporalClassifier
from skda.auto._temporal import TemporalRegressor as TemporalRegressor

__all__ = ["AutoAdaptClassifier", "AutoAdaptRegressor"]

set_public_module(__name__)
