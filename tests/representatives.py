"""The estimators on which the tests of shared code run by default.

The cases of the other estimators have the ``exhaustive`` marker, which ``--every-estimator``
selects.
"""

import pytest
from helpers import get_all_estimators

import skda

REPRESENTATIVES = [
    # Deep methods
    skda.SourceOnlyRegressor,  # no adaptation term
    skda.DANNClassifier,  # domain critic; base of the deep classifiers
    skda.DANNRegressor,  # base of the deep regressors
    skda.ADDAClassifier,  # second encoder for the target
    skda.AdaBNRegressor,  # per-domain normalization statistics, no adaptation loss
    skda.DANClassifier,  # kernel discrepancy
    skda.DeepCORALRegressor,  # discrepancy of normalized features
    skda.MCDClassifier,  # no marginal alignment; several updates per step
    skda.CIDAClassifier,  # continuous domain index
    # Shallow methods
    skda.KMMRegressor,  # sample reweighting; base of the shallow regressors
    skda.KLIEPClassifier,  # density ratio model; base of the shallow classifiers
    skda.LabelShiftClassifier,  # class prior correction
    skda.CORALClassifier,  # linear feature mapping from covariances
    skda.OTMappingRegressor,  # nonlinear feature mapping that stores samples
    skda.TrAdaBoostClassifier,  # requires target labels
    skda.SelfTrainingClassifier,  # a model for each window of a continuous index
    skda.ResidualCorrectionClassifier,  # corrects the output of the wrapped model
    skda.ConformalRegressor,  # cross-fits the wrapped model
    # Ensemble of other estimators
    skda.AutoAdaptClassifier,
]


def get_marks(estimator_class):
    return [] if estimator_class in REPRESENTATIVES else [pytest.mark.exhaustive]


def parametrize_representatives(predicate=lambda model: True):
    """Parametrize the ``model`` fixture for a test of shared code.

    Estimators for which ``predicate`` is false have no test case.
    """
    cases = [
        pytest.param(cls, id=cls.__name__, marks=get_marks(cls))
        for cls in get_all_estimators()
        if predicate(cls())
    ]
    return pytest.mark.parametrize("model", cases, indirect=True)
