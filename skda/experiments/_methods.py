"""Build the estimator of a run from a method name, an estimator or a function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from sklearn.base import clone

import skda
from skda._utils.types import Estimator
from skda.datasets import Task
from skda.experiments._modules import is_module, is_untrained
from skda.experiments._validation import check_known_names


def method_names() -> list[str]:
    """The names of skda's methods, without "Classifier" or "Regressor"."""
    return [name.removesuffix("Classifier") for name in skda.__all__ if "Classifier" in name]


@dataclass(frozen=True)
class Method:
    """A factory for one of skda's methods. Parameters in ``shared`` are set only if it has them."""

    name: str
    params: Mapping[str, object] = field(default_factory=dict)
    shared: Mapping[str, object] = field(default_factory=dict)

    def __call__(self, task: Task) -> Estimator:
        check_known_names([self.name], method_names(), "as a method")
        class_name = self.name + ("Regressor" if task.is_regression else "Classifier")
        if class_name not in skda.__all__:
            raise ValueError(
                f"{self.name} has no regressor, but the task {task.name!r} is a regression. Remove "
                "the method or the task."
            )
        model = getattr(skda, class_name)()
        defaults = model.get_params()
        check_known_names(self.params, defaults, f"as a parameter of {class_name}")
        shared = {name: value for name, value in self.shared.items() if name in defaults}
        model.set_params(**{**shared, **self.params})
        model._validate_params()
        return model


def make_seeded_estimator(
    method: str | Estimator | Callable[[Task], Estimator], task: Task, seed: int
) -> Estimator:
    """An unfitted estimator in which every ``random_state`` is ``seed``."""
    if isinstance(method, type):
        raise TypeError(f"Pass an estimator, {method.__name__}(), and not its class.")
    if isinstance(method, str):
        method = Method(method)
    template = method(task) if callable(method) and not hasattr(method, "fit") else method
    model = clone(template)
    # Runs share the user's modules until they are fitted, unless a function may modify the weights
    # for its next task. A copy would lose the version counters that mark a module as untrained.
    is_constant = template is method or isinstance(method, Method)
    modules = {k: v for k, v in template.get_params().items() if is_module(v)}
    model.set_params(**{k: v for k, v in modules.items() if is_constant or is_untrained(v)})
    seeds = {}
    for path, value in model.get_params().items():
        name = path.split("__")[-1]
        if name == "random_state":
            seeds[path] = seed
        elif name == "cv" and hasattr(value, "random_state") and getattr(value, "shuffle", True):
            value.random_state = seed  # `clone` has copied the splitter
    return model.set_params(**seeds)
