"""scikit-learn's estimator checks.

The API checks run on every estimator. The others test shared code, and run on the representatives.
"""

import pytest
from helpers import (
    get_all_estimators,
    is_indexed,
    is_self_training,
    is_shallow,
    make_small_estimator,
    set_max_steps,
)
from representatives import get_marks
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import (
    check_sample_weight_equivalence_on_dense_data,
    check_sample_weight_equivalence_on_sparse_data,
    estimator_checks_generator,
)

import skda

pytestmark = pytest.mark.filterwarnings("ignore::skda.NoAdaptationWarning")

WEIGHT_EQUIVALENCE_CHECKS = [
    check_sample_weight_equivalence_on_dense_data,
    check_sample_weight_equivalence_on_sparse_data,
]


def make_checked_estimator(cls):
    model = set_max_steps(make_small_estimator(cls), 60)
    if is_indexed(model):  # some checks have fewer than four columns
        model.set_params(index_columns=0, index_scale=1.0)
    elif is_self_training(model):
        model.set_params(index_columns=None, n_windows="auto")
    return model


def get_expected_failures(model):
    """The xfail marker of each check that ``model`` fails. All are strict, as fits are seeded."""
    if is_shallow(model):
        reason = (
            "The columns are standardized with unweighted statistics, so repeating a sample "
            "changes the effective penalty of the default linear model and weighting it does not."
        )
    else:  # AutoAdapt too, whose candidates are networks
        reason = "Repeating a sample changes the random minibatches, as in SGDClassifier."
    marker = pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)
    failures = {check.__name__: marker for check in WEIGHT_EQUIVALENCE_CHECKS}
    if is_indexed(model):
        failures["check_estimators_pickle"] = pytest.mark.xfail(
            reason="The check puts NaN in the index column, which must have no missing values.",
            raises=ValueError,
            strict=True,
        )
    return failures


def iter_check_cases():
    """The cases of ``parametrize_with_checks``, which cannot add a marker to single cases."""
    for cls in get_all_estimators():
        model = make_checked_estimator(cls)
        api_checks = {check.func for _, check in estimator_checks_generator(model, legacy=False)}
        expected_failures = get_expected_failures(model)
        for estimator, check in estimator_checks_generator(model):
            check_name = check.func.__name__
            marks = [] if check.func in api_checks else get_marks(cls)
            if check_name in expected_failures:
                marks.append(expected_failures[check_name])
            options = [f"{name}={value}" for name, value in check.keywords.items()]
            case_id = "-".join([cls.__name__, check_name, *options])
            yield pytest.param(estimator, check, id=case_id, marks=marks)


@pytest.mark.parametrize(("estimator", "check"), list(iter_check_cases()))
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("check", WEIGHT_EQUIVALENCE_CHECKS)
@pytest.mark.parametrize(
    "estimator",
    [
        skda.KLIEPClassifier(estimator=LogisticRegression(tol=1e-12, max_iter=10_000)),
        skda.KMMRegressor(estimator=Ridge(tol=1e-12)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_weights_equal_repetition_without_standardization(estimator, check):
    """A user's model receives unscaled columns, which removes the cause of the expected failure."""
    check(type(estimator).__name__, estimator)
