"""Generate the code that the playground both shows and runs, so that the two cannot differ."""

from dataclasses import dataclass
from typing import Any

from skda.datasets import Task
from skda.experiments import Method


@dataclass(frozen=True)
class Settings:
    """The state of the controls. Only numbers and fixed options, as they end up in ``exec``."""

    shift_params: dict[str, object]
    labels_per_class: int
    methods: list[str]
    method_params: dict[str, object]
    seed_count: int


def make_task_code(settings: Settings) -> str:
    arguments = "".join(f"    {name}={value!r},\n" for name, value in settings.shift_params.items())
    suffix = f".with_few_labels({settings.labels_per_class})" if settings.labels_per_class else ""
    return f"from skda.datasets import make_shift\n\ntask = make_shift(\n{arguments}){suffix}\n"


def make_comparison_code(settings: Settings, task: Task) -> str:
    """Code that defines ``task``, the unfitted ``methods`` and their ``comparison``."""
    lines = []
    for name in ("SourceOnly", *settings.methods):
        model = Method(name)(task)
        params = {k: v for k, v in settings.method_params.items() if k in model.get_params()}
        arguments = ", ".join(f"{k}={v!r}" for k, v in (params | {"random_state": 0}).items())
        lines.append(f"    {name!r}: skda.{type(model).__name__}({arguments}),\n")
    return (
        "import matplotlib.pyplot as plt\nimport skda\n"
        f"from skda.experiments import compare\n{make_task_code(settings)}"
        f"methods = {{\n{''.join(lines)}}}\n"
        f"comparison = compare(methods, task, seeds={settings.seed_count}, progress=False)\n"
        "print(comparison)\n"
    )


def make_plot_code(method: str, display_name: str) -> str:
    return (
        f"model = task.fit(methods[{method!r}])\n"
        f"skda.plot.{display_name}.from_estimator(model, task.X, task.y, task.X_target)\n"
    )


def run_code(code: str) -> dict[str, Any]:
    """Run generated code without its output, and return its global variables."""
    namespace = {"print": lambda *_: None}
    exec(code, namespace)
    return namespace
