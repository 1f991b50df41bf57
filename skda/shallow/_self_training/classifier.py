"""Self-training on pseudo-labelled target samples."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skda._core.domain_index_mixin import DomainIndexMixin
from skda._core.persistence import StateField, StateFields
from skda._core.wrapped_input import get_category_layout
from skda._data.containers import concatenate_rows, drop_columns, select_rows
from skda._data.domain import Domain
from skda._data.domain_index import IndexedInput
from skda._data.samples import Samples
from skda._preprocessing.model_input import fit_model_preprocessor
from skda._preprocessing.projection import FeatureProjector
from skda._utils.parameters import AUTO, FRACTION, POSITIVE_INTEGER, Constraints, estimator
from skda._utils.sampling import get_evenly_spaced_indices
from skda._utils.types import Estimator, UserData
from skda._utils.user_warnings import warn_user
from skda.exceptions import NoAdaptationWarning
from skda.shallow._base import FitContext, ShallowClassifier, TrainingSet
from skda.shallow._self_training.selection import (
    LabelledRows,
    add_rare_classes,
    find_confident_samples,
)
from skda.shallow._self_training.windows import WindowLookup, plan_windows

_MAX_AUTO_WINDOWS = 25
_MIN_CLASS_SAMPLES_PER_WINDOW = 25  # expected, for the class of median frequency
_ITERATIONS_WITHOUT_INDEX = 5
_MAX_RELATIVE_ERROR = 0.2
_FOLD_COUNT = 3
_MAX_FOLD_SAMPLES = 10_000


@dataclass(frozen=True)
class _SamplePool:
    """The source samples, then the target samples. ``y`` is -1 for the unlabelled ones."""

    data: TrainingSet
    context: FitContext

    @classmethod
    def from_domains(cls, source: Domain, target: Domain, context: FitContext) -> Self:
        X = concatenate_rows(context.get_model_input(source), context.get_model_input(target))
        y = np.r_[source.y, np.full(len(target.X), -1)]
        y[len(source.y) + target.labelled_indices] = target.y
        return cls(TrainingSet(X, y).reweight(source.weights), context)

    def get_features(self, rows: np.ndarray) -> UserData:
        return select_rows(self.data.X, rows)

    def get_labelled(self, rows: np.ndarray) -> LabelledRows:
        rows = rows[self.data.y[rows] >= 0]
        return LabelledRows(rows, self.data.y[rows])

    def fit_model(self, samples: LabelledRows) -> Estimator:
        weights = None if self.data.weights is None else self.data.weights[samples.rows]
        X = self.get_features(samples.rows)
        return self.context.fit_model(TrainingSet(X, samples.y, weights))


@estimator
class _SelfTraining(DomainIndexMixin, ShallowClassifier):
    """
    Parameters
    ----------
    index_columns : name, position, a list of them, or None
        The columns of ``X`` and ``X_target`` that hold a continuous index such as age or time.
        They are not used as features. The target is split into windows along them, and each window
        is pseudo-labelled by its neighbor towards the source. ``None`` trains one model on the
        source and the whole target.
    self_train : bool or "auto"
        Hard pseudo-labels make a model overconfident if the labels are noisy. ``"auto"`` therefore
        self-trains only if ``relative_error_`` is at most 0.2, and otherwise warns and fits on the
        labelled samples. It takes three more fits. ``True`` always self-trains; ``False`` never.
    drop_fraction : float
        The fraction of each pseudo-labelled class that is dropped, least confident first.
    n_windows : int or "auto"
        Approximate number of windows, which requires an index. ``"auto"`` is about 25, or fewer so
        that a window has 25 samples of a typical class.
    n_iter : int or "auto"
        Maximum number of iterations of pseudo-labelling and refitting. ``"auto"`` is 1 for each
        window, or 5 without an index.

    Attributes
    ----------
    estimator_ : estimator
        The last of ``estimators_``.
    estimators_ : list of estimators
        The source model, then the model of each window in order of distance from the source.
        Without an index the target is one window.
    relative_error_ : float
        The cross-validated error rate on the source, divided by that of the majority class. With an
        index, the models are fitted on one window's number of samples. NaN if it was not estimated.
    n_iter_ : int
        Number of fits on pseudo-labels, over all windows; 0 if nothing was adapted.

    References
    ----------
    Kumar et al., "Understanding Self-Training for Gradual Domain Adaptation", ICML 2020.
    """

    self_train: bool | Literal["auto"] = "auto"
    drop_fraction: float = 0.1
    n_windows: int | Literal["auto"] = "auto"
    n_iter: int | Literal["auto"] = "auto"

    _parameter_constraints: ClassVar[Constraints] = {
        "self_train": ["boolean", AUTO],
        "drop_fraction": [FRACTION],
        "n_windows": [POSITIVE_INTEGER, AUTO],
        "n_iter": [POSITIVE_INTEGER, AUTO],
    }
    _state_fields: ClassVar[StateFields] = {
        "window_lookup": StateField(
            "_window_lookup", WindowLookup.to_state, WindowLookup.from_state
        )
    }
    _supports_adaptive_estimator: ClassVar[bool] = False

    def as_source(self) -> Self:
        """The wrapped model as it was before self-training, for samples with any index."""
        check_is_fitted(self)
        model = self.estimators_[0]
        return self._copy_with(estimator_=model, estimators_=[model], _window_lookup=None)

    def _fit(self, source: Domain, target: Domain | None) -> None:
        if self.n_windows != "auto" and source.X.index is None:
            raise ValueError(
                f"n_windows={self.n_windows} requires an index. Pass index_columns, or "
                "n_windows='auto'."
            )
        self._window_lookup: WindowLookup | None = None
        self.relative_error_ = np.nan
        self.n_iter_ = 0
        super()._fit(source, target)

    def _fit_preprocessing(self, domains: list[Domain]) -> None:
        if not self._should_preprocess():
            super()._fit_preprocessing(domains)
            return
        tables = [domain.table for domain in domains]
        preprocessor = fit_model_preprocessor(
            domains, self._schema, "estimator", skipped=self._index_column_indices
        )
        self._projector = FeatureProjector.from_preprocessor(preprocessor, tables)
        self._category_layout = get_category_layout(tables[0])
        self._input_conversion = None

    def _to_model_input(self, samples: Samples) -> UserData:
        X = super()._to_model_input(samples)
        return X if self._projector else drop_columns(X, self._index_column_indices)

    def _fit_unadapted(self, source: Domain, target: Domain | None, context: FitContext) -> None:
        super()._fit_unadapted(source, target, context)
        self.estimators_: list[Estimator] = [self.estimator_]

    def _fit_adapted(self, source: Domain, target: Domain, context: FitContext) -> None:
        if not self._should_self_train(source, target, context):
            self._fit_unadapted(source, target, context)
            return
        pool = _SamplePool.from_domains(source, target, context)
        if source.X.index is None:
            self._fit_whole_target(pool)
        else:
            self._fit_windows(source, target, pool)
        self.estimator_ = self.estimators_[-1]

    def _should_self_train(self, source: Domain, target: Domain, context: FitContext) -> bool:
        if self.self_train != "auto":
            return bool(self.self_train)
        train_count = _MAX_FOLD_SAMPLES
        if source.X.index is not None:
            train_count = min(train_count, round(self._compute_window_size(source, target)))
        self.relative_error_ = self._estimate_relative_error(source, context, train_count)
        if self.relative_error_ <= _MAX_RELATIVE_ERROR:
            return True
        warn_user(
            f"The held-out error rate on the source is {self.relative_error_:.3f} times that of "
            f"the majority class, above the limit of {_MAX_RELATIVE_ERROR} for reliable "
            "pseudo-labels, so the model was fitted on the labelled samples only. Pass a more "
            "accurate estimator, or self_train=True.",
            NoAdaptationWarning,
        )
        return False

    def _estimate_relative_error(
        self, source: Domain, context: FitContext, train_count: int
    ) -> float:
        data = TrainingSet(context.get_model_input(source), source.y, source.weights)
        weights = np.ones(len(data.y)) if data.weights is None else data.weights
        # Evenly spaced entries of this order are a stratified random sample.
        order = np.lexsort([context.rng.random(len(data.y)), data.y])
        samples = LabelledRows(order, data.y[order])
        folds = np.arange(len(order)) % _FOLD_COUNT
        is_singleton = np.bincount(data.y)[samples.y] == 1  # every model must see every class
        errors, error_weights = [], []
        for fold in np.unique(folds):
            candidates = samples.take(np.flatnonzero((folds != fold) | is_singleton))
            train = candidates.take(get_evenly_spaced_indices(len(candidates.y), train_count))
            model = context.fit_model(data.take(add_rare_classes(train, candidates).rows))
            test = order[folds == fold]
            test = test[get_evenly_spaced_indices(len(test), _MAX_FOLD_SAMPLES)]
            predicted = self._to_class_indices(model.predict(select_rows(data.X, test)))
            errors.append(predicted != data.y[test])
            error_weights.append(weights[test])
        error_rate = np.average(np.concatenate(errors), weights=np.concatenate(error_weights))
        minority_weights = np.sort(np.bincount(data.y, weights))[:-1]
        return float(error_rate * weights.sum() / minority_weights.sum())

    def _compute_window_size(self, source: Domain, target: Domain) -> float:
        if self.n_windows != "auto":
            return max(1, len(target.X) / self.n_windows)
        counts = np.unique(source.y, return_counts=True)[1]
        median_prior = np.quantile(counts, 0.5, method="lower") / len(source.y)
        min_size = float(_MIN_CLASS_SAMPLES_PER_WINDOW / median_prior)
        return max(min_size, len(target.X) / _MAX_AUTO_WINDOWS)

    def _fit_whole_target(self, pool: _SamplePool) -> None:
        rows = np.arange(len(pool.data.y))
        labelled = pool.get_labelled(rows)
        teacher = pool.fit_model(labelled)
        iteration_count = _ITERATIONS_WITHOUT_INDEX if self.n_iter == "auto" else self.n_iter
        student, _ = self._fit_student(pool, rows, teacher, labelled, iteration_count)
        self.estimators_ = [teacher, student]

    def _fit_windows(self, source: Domain, target: Domain, pool: _SamplePool) -> None:
        assert source.X.index is not None
        assert target.X.index is not None
        window_size = self._compute_window_size(source, target)
        windows, self._window_lookup = plan_windows(source.X.index, target.X.index, window_size)
        iteration_count = 1 if self.n_iter == "auto" else self.n_iter
        source_count = len(source.y)
        # A class whose source samples all have weight zero can still occur in y_target.
        new_class_rows = source_count + target.labelled_indices[~np.isin(target.y, source.y)]
        training_sets = [pool.get_labelled(np.r_[np.arange(source_count), new_class_rows])]
        self.estimators_ = [pool.fit_model(training_sets[0])]
        for window in windows:
            student, samples = self._fit_student(
                pool,
                source_count + window.rows,
                self.estimators_[window.teacher],
                training_sets[window.teacher],
                iteration_count,
                keep_teacher_samples=len(window.rows) < window_size / 2,
            )
            self.estimators_.append(student)
            training_sets.append(samples)

    def _fit_student(
        self,
        pool: _SamplePool,
        rows: np.ndarray,
        teacher: Estimator,
        teacher_samples: LabelledRows,
        iteration_count: int,
        keep_teacher_samples: bool = False,
    ) -> tuple[Estimator, LabelledRows]:
        """Self-train on ``rows``, and return the last model with its training samples."""
        labelled = pool.get_labelled(rows)
        if keep_teacher_samples:
            is_outside = ~np.isin(teacher_samples.rows, rows)
            labelled = labelled.concatenate(teacher_samples.take(is_outside))
        unlabelled_rows = rows[pool.data.y[rows] < 0]
        candidates = teacher_samples.take(pool.context.rng.permutation(len(teacher_samples.y)))
        model, model_samples = teacher, teacher_samples
        for _ in range(iteration_count):
            samples = labelled.concatenate(self._assign_pseudo_labels(pool, unlabelled_rows, model))
            # Every model is trained on every class, so that all have the same output columns.
            samples = add_rare_classes(samples, candidates)
            if samples.equals(model_samples):
                break
            model, model_samples = pool.fit_model(samples), samples
            self.n_iter_ += 1
        return model, model_samples

    def _assign_pseudo_labels(
        self, pool: _SamplePool, rows: np.ndarray, model: Estimator
    ) -> LabelledRows:
        if len(rows) == 0:
            return pool.get_labelled(rows)
        scores = self._predict_scores(model, pool.get_features(rows))
        samples = LabelledRows(rows, self._observed_classes[scores.argmax(axis=1)])
        return samples.take(find_confident_samples(scores, self.drop_fraction))

    def _read_model_input(self, X: UserData) -> IndexedInput:
        samples = self._validate_predict_data(X)
        return IndexedInput(self._to_model_input(samples), samples.index)

    def _predict(self, X: UserData) -> np.ndarray:
        return self._to_class_indices(self._call_nearest_models("predict", *X))

    def _predict_proba(self, X: UserData) -> np.ndarray:
        return self._call_nearest_models("predict_proba", *X)

    def _decision_function(self, X: UserData) -> np.ndarray:
        return self._call_nearest_models("decision_function", *X)

    def _call_nearest_models(self, method: str, X: UserData, index: np.ndarray) -> np.ndarray:
        """Call ``method`` for each sample on the model whose window is nearest to its index."""
        if self._window_lookup is None:
            return np.asarray(getattr(self.estimator_, method)(X))
        model_indices = self._window_lookup.find_models(index)
        outputs = []
        for model_index in np.unique(model_indices):
            rows = np.flatnonzero(model_indices == model_index)
            outputs.append(getattr(self.estimators_[model_index], method)(select_rows(X, rows)))
        grouped = np.concatenate(outputs)
        result = np.empty_like(grouped)
        result[np.argsort(model_indices, kind="stable")] = grouped
        return result


@estimator
class SelfTrainingClassifier(_SelfTraining):
    """Classifier refitted on its own confident predictions, gradually if there is an index.

    With ``index_columns``, a sample is predicted by the model of the window nearest to its index.

    Examples
    --------
    Two clusters rotate by 180 degrees, and the last column is the angle.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> angle, y = np.linspace(0, np.pi, 2000), rng.choice([-1, 1], 2000)
    >>> centers = y[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    >>> X = np.c_[rng.normal(centers, 0.2), angle]
    >>> model = SelfTrainingClassifier(index_columns=2, random_state=0)
    >>> model = model.fit(X[:200], y[:200], X_target=X[200:])
    >>> model.score(X[200:], y[200:]) > 0.95, model.as_source().score(X[200:], y[200:]) < 0.6
    (True, True)
    """
