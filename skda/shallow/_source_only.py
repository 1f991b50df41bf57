"""Baselines that give any model the ``fit`` signature of skda, without adaptation."""

from typing import ClassVar

from skda._data.domain import Domain
from skda._utils.parameters import Constraints, estimator
from skda.shallow._base import BaseShallow, FitContext, ShallowClassifier, ShallowRegressor


@estimator
class _Unadapted(BaseShallow):
    """
    Parameters
    ----------
    encode : bool
        If True, ``estimator`` receives standardized, encoded columns instead of the original table.
    """

    encode: bool = False

    _parameter_constraints: ClassVar[Constraints] = {"encode": ["boolean"]}

    _supports_frozen_estimator: ClassVar[bool] = True

    def _should_preprocess(self) -> bool:
        return self.encode or super()._should_preprocess()

    def _fit_adapted(self, source: Domain, target: Domain, context: FitContext) -> None:
        self._fit_unadapted(source, target, context)


@estimator
class UnadaptedClassifier(_Unadapted, ShallowClassifier):
    """Classifier trained on the source samples and any labelled target samples, unadapted.

    :class:`~skda.AutoAdaptClassifier` wraps its scikit-learn candidates in this class, so it
    appears in ``estimators_``. Unlabelled target samples affect only the preprocessing, unless
    ``estimator`` takes ``X_target`` itself.
    """


@estimator
class UnadaptedRegressor(_Unadapted, ShallowRegressor):
    """Regressor trained on the source samples and any labelled target samples, unadapted.

    :class:`~skda.AutoAdaptRegressor` wraps its scikit-learn candidates in this class, so it
    appears in ``estimators_``. Unlabelled target samples affect only the preprocessing, unless
    ``estimator`` takes ``X_target`` itself.
    """
