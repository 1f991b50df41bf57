"""The representatives cover the code that estimators share."""

from helpers import get_all_estimators
from representatives import REPRESENTATIVES

ESTIMATORS = get_all_estimators()


def get_method_class(estimator_class):
    """The private class that implements the method, such as ``_DANN`` for ``DANNClassifier``."""
    return next(base for base in estimator_class.__mro__ if base not in ESTIMATORS)


def get_families(estimator_classes):
    """A family is the set of methods that derive directly from the same bases."""
    return {get_method_class(cls).__bases__ for cls in estimator_classes}


def get_base_classes(estimator_classes):
    return {base for cls in estimator_classes for base in cls.__mro__}


def test_every_family_has_a_representative():
    assert get_families(ESTIMATORS) - get_families(REPRESENTATIVES) == set()


def test_every_shared_base_class_has_a_representative():
    method_classes = {get_method_class(cls) for cls in ESTIMATORS}
    shared_classes = get_base_classes(ESTIMATORS) - method_classes - set(ESTIMATORS)
    assert shared_classes - get_base_classes(REPRESENTATIVES) == set()
