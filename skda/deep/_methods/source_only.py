"""The baseline: the deep methods' network, steps and seeds, with no adaptation."""

from skda._data.domain import Domain
from skda._utils.parameters import estimator
from skda._utils.user_warnings import warn_user
from skda.deep._estimators.base import BaseDeep, DeepClassifier, DeepRegressor
from skda.exceptions import NoAdaptationWarning


@estimator
class _SourceOnly(BaseDeep):
    def _supports_fit_parameter(self, name: str) -> bool:
        return name != "domain_target"

    def _fit(self, source: Domain, target: Domain | None) -> None:
        if target is not None and target.domain_codes is not None:
            warn_user(
                "domain_target has no effect, as a source-only model does not adapt.",
                NoAdaptationWarning,
            )
        super()._fit(source, target)


@estimator
class SourceOnlyClassifier(_SourceOnly, DeepClassifier):
    """Classifier trained on the labelled samples only: the baseline of the deep methods.

    Unlabelled target samples affect only the preprocessing. Like every deep method, it also trains
    on the target samples that ``y_target`` labels.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift(rotation=60, random_state=0).with_few_labels(20)
    >>> model = SourceOnlyClassifier(max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.85
    True
    """


@estimator
class SourceOnlyRegressor(_SourceOnly, DeepRegressor):
    """Regressor trained on the labelled samples only: the baseline of the deep methods.

    Unlabelled target samples affect only the preprocessing. Like every deep method, it also trains
    on the target samples that ``y_target`` labels.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift(rotation=60, regression=True, random_state=0).with_few_labels(50)
    >>> model = SourceOnlyRegressor(max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.6
    True
    """
