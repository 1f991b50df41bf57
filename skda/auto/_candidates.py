"""AutoAdapt's candidates, with the prior weight and the applicable shift types of each."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

from sklearn.base import is_classifier, is_regressor

from skda import shallow
from skda._data.domain_index import find_index_parameters
from skda._utils.formatting import format_values
from skda._utils.types import Estimator, UserData
from skda.auto._array_models import ArrayClassifier, ArrayRegressor
from skda.auto._temporal import TemporalClassifier, TemporalRegressor
from skda.base import BaseAdapter
from skda.diagnosis import ShiftType

LINEAR_CANDIDATE = "linear"

FEATURE_SHIFTS: tuple[ShiftType, ...] = ("reweighting", "mapping", "deep")
_MAX_NARROW_FEATURES = 256
_MAX_BOOSTED_OUTPUTS = 20
_MAX_VALIDATION_STEPS = 200
_MAX_REGULARIZED_STEPS = 400


class Candidate(NamedTuple):
    """A candidate with a ``baseline`` is kept only if it clearly beats that one in validation."""

    name: str
    model: Estimator
    prior: float = 1.0
    shift_types: tuple[ShiftType, ...] = get_args(ShiftType)
    is_builtin: bool = True
    baseline: str | None = None

    def get_validation_params(self) -> dict[str, int]:
        """The parameters that shorten the validation fit of a built-in network."""
        params = self.model.get_params() if self.is_builtin else {}
        return {
            name: _MAX_VALIDATION_STEPS
            for name, value in params.items()
            if name.endswith("max_steps") and (value == "auto" or value > _MAX_VALIDATION_STEPS)
        }


@dataclass(frozen=True)
class CandidateFactory:
    """Creates the candidates. ``output_count`` is the number of classes or regression outputs."""

    is_classification: bool
    feature_count: int
    output_count: int
    has_target_labels: bool
    has_index: bool
    max_steps: int | str
    device: str

    def make_candidates(self, entries: Sequence[UserData] | None) -> list[Candidate]:
        candidates: list[Candidate] = []
        for entry in ["default"] if entries is None else entries:
            if isinstance(entry, str) and entry == "default":
                candidates.extend(self._iter_builtin_candidates())
            else:
                candidates.append(self._parse_entry(entry, candidates))
        if not candidates:
            raise ValueError("candidates is empty. Pass None for the built-in candidates.")
        name_counts = Counter(candidate.name for candidate in candidates)
        if duplicates := [name for name, count in name_counts.items() if count > 1]:
            raise ValueError(
                f"candidates has duplicate names: {format_values(duplicates)}. Rename them."
            )
        return candidates

    @property
    def _estimator_type(self) -> str:
        return "classifier" if self.is_classification else "regressor"

    def _parse_entry(self, entry: UserData, previous: list[Candidate]) -> Candidate:
        is_named = isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[0], str)
        name, model = entry if is_named else (type(entry).__name__, entry)
        is_wrong_type: Callable[..., bool] = (
            is_regressor if self.is_classification else is_classifier
        )
        is_estimator = hasattr(model, "fit") and hasattr(model, "get_params")
        if not is_estimator or isinstance(model, type) or is_wrong_type(model):
            raise TypeError(
                f"Each entry of candidates must be a {self._estimator_type}, a (name, "
                f"{self._estimator_type}) pair or 'default', got {entry!r}."
            )
        if self.has_index and find_index_parameters(model):
            raise ValueError(
                f"Candidate {name!r} sets index_columns, but AutoAdapt removes its index "
                "from X. Set index_columns on AutoAdapt or on its candidates, not on both."
            )
        same_name_count = sum(candidate.name.split(" ")[0] == name for candidate in previous)
        if same_name_count and not is_named:
            name = f"{name} {same_name_count + 1}"
        if not isinstance(model, BaseAdapter):
            model = self._make_method("Unadapted", estimator=model)
        return Candidate(name, model, is_builtin=False)

    def _iter_builtin_candidates(self) -> Iterator[Candidate]:
        """From the fastest to the slowest, which is the order that ``time_budget`` admits them."""
        is_wide = self.feature_count > _MAX_NARROW_FEATURES
        # Boosting is slow on many features, and fits one tree per class or output in each round.
        is_boosted = not is_wide and self.output_count <= _MAX_BOOSTED_OUTPUTS
        array_model = ArrayClassifier if self.is_classification else ArrayRegressor
        linear = array_model(method="linear")
        trees = array_model(method="boosting" if is_boosted else "forest")
        for name, model, prior in ((LINEAR_CANDIDATE, linear, 0.25), ("trees", trees, 2)):
            unadapted = self._make_method("Unadapted", estimator=model, encode=True)
            yield Candidate(name, unadapted, min(prior, 0.5) if is_wide else prior)
            # A mapping also removes real differences, so its prior is low. In regression it imposes
            # the source's mean output, so it is fitted only if there are target labels.
            shift_types: tuple[ShiftType, ...] = ("mapping",) if self.is_classification else ()
            coral = self._make_method("CORAL", estimator=model)
            yield Candidate(f"mapped {name}", coral, 0.25, shift_types)
            if self.is_classification:
                # Source validation cannot refute this correction, so it keeps its own test.
                label_shift = shallow.LabelShiftClassifier(estimator=unadapted)
                yield Candidate(f"label-shift {name}", label_shift, 3, ("label shift",))
        if self.has_target_labels:
            augmented = self._make_method("FeatureAugmentation", estimator=linear)
            yield Candidate("augmented linear", augmented, 0.5)
        if self.has_index:
            temporal = TemporalClassifier if self.is_classification else TemporalRegressor
            recent = temporal(strategy="recency", estimator=trees, encode=True)
            yield Candidate("recent trees", recent, 2, baseline="trees")
            trend = temporal(strategy="trend", estimator=linear, encode=True)
            yield Candidate("linear trend", trend, 1, baseline=LINEAR_CANDIDATE)
        yield Candidate("network", self._make_network("SourceOnly"), 1.25)
        if self.is_classification and is_wide:
            mcc = self._make_regularized_network("MCC", adaptation_weight=1, nwd_weight=0.2)
            cdan = self._make_regularized_network("CDAN", adaptation_weight=0.5, weight_decay=2.0)
            yield Candidate("MCC", mcc, 3, FEATURE_SHIFTS)
            yield Candidate("CDAN", cdan, 1, FEATURE_SHIFTS)
        else:
            yield Candidate("DANN", self._make_network("DANN"), 1.25, FEATURE_SHIFTS)
        if self.has_index:
            yield Candidate("CIDA", self._make_network("CIDA"), 1.25)

    def _make_method(self, method: str, **params: object) -> Estimator:
        class_name = method + self._estimator_type.title()
        if not hasattr(shallow, class_name):
            from skda import deep  # loads torch

            return getattr(deep, class_name)(**params)
        model = getattr(shallow, class_name)(**params)
        # AutoAdapt's weights replace the shrinkage toward the unadapted model.
        return model.set_params(shrinkage=0) if hasattr(model, "shrinkage") else model

    def _make_network(self, method: str) -> Estimator:
        return self._make_method(method, max_steps=self.max_steps, device=self.device)

    def _make_regularized_network(self, method: str, **params: float) -> Estimator:
        """One wide layer with strong regularization, which suits many features."""
        model = self._make_network(method)
        if self.max_steps == "auto" or int(self.max_steps) > _MAX_REGULARIZED_STEPS:
            model.set_params(max_steps=_MAX_REGULARIZED_STEPS)
        model.set_params(hidden_layer_sizes=(256,), n_networks=1, dropout=0.5, weight_decay=5.0)
        return model.set_params(**params)


def check_devices(models: list[Estimator], device: str) -> None:
    """Raise for an unavailable device, which would otherwise only show as failed candidates."""
    parts = [part for model in models for part in (model, *model.get_params().values())]
    devices = [getattr(part, "device", "auto") for part in parts if isinstance(part, BaseAdapter)]
    for name in dict.fromkeys([device, *devices]):
        if name != "auto":
            from skda.deep import resolve_device

            resolve_device(name)
