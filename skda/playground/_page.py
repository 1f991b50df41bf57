"""The playground's page, which Streamlit reruns from the top whenever a control changes."""

import io
import warnings

import numpy as np
import streamlit as st
from matplotlib.figure import Figure

import skda
from skda._utils.types import Estimator
from skda.datasets import Task
from skda.deep import BaseDeep
from skda.experiments import method_names
from skda.playground._script import (
    Settings,
    make_comparison_code,
    make_plot_code,
    make_task_code,
    run_code,
)
from skda.plot import (
    BoundaryDisplay,
    ComparisonDisplay,
    PanelsDisplay,
    make_figure,
    scatter_domains,
)

_EXCLUDED_METHODS = {"SourceOnly", "AutoAdapt", "CIDA", "PCIDA"}


def read_transform_controls(suffix: str = "") -> tuple[int, list[float]]:
    rotation = st.slider(f"Rotation{suffix}", -180, 180, 35, 5)
    translation = [st.slider(f"Translation{suffix} along {x}", -2.0, 2.0, 0.0, 0.1) for x in "xy"]
    return rotation, translation


def read_shift_controls() -> dict[str, object]:
    st.subheader("Shift")
    shape = st.radio("Shape", ["moons", "blobs"], horizontal=True)
    class_count = 2 if shape == "moons" else 3
    params: dict[str, object] = {"shape": shape, "n_classes": class_count}
    params["regression"] = st.toggle("Regression")
    params["noise"] = st.slider("Noise", 0.0, 1.0, 0.05 if shape == "moons" else 0.4)
    if st.toggle("Transform each class separately"):
        rotations, translations = {}, {}
        for label in range(class_count):
            rotations[label], translations[label] = read_transform_controls(f" of class {label}")
        params |= {"rotation": rotations, "translation": translations}
    else:
        params["rotation"], params["translation"] = read_transform_controls()
    params["scale"] = st.slider("Scale", 0.25, 3.0, 1.0, 0.25)
    params["selection"] = st.slider("Selection bias along x", -3.0, 3.0, 0.0, 0.5)
    for domain in ("source", "target"):
        label_text = f"Odds of class 0 in the {domain}"
        odds = st.select_slider(label_text, [0.1, 0.25, 0.5, 1, 2, 4, 10], 1)
        params[f"{domain}_shares"] = [odds] + [1] * (class_count - 1)
    params["random_state"] = int(st.number_input("Data seed", 0, 9999, 0))
    return params


def read_controls() -> Settings:
    shift_params = read_shift_controls()
    st.subheader("Methods")
    labels_per_class = st.slider("Target labels for each class", 0, 10, 0)
    suffix = "Regressor" if shift_params["regression"] else "Classifier"
    options = [name for name in method_names() if name not in _EXCLUDED_METHODS]
    selected = st.multiselect("Compare with SourceOnly", options, ["DANN"], max_selections=6)
    methods = [name for name in selected if name + suffix in skda.__all__]
    if len(methods) < len(selected):
        st.caption("Methods without a regressor are skipped.")
    seed_count = st.slider("Seeds", 1, 10, 3)
    params: dict[str, object] = {"n_networks": 1}
    params["max_steps"] = st.select_slider("Steps", [100, 300, 600, 1000, 2000], 600)
    params["learning_rate"] = st.select_slider("Learning rate", [0.0005, 0.002, 0.01, 0.03], 0.002)
    schedules = ["cosine", "inverse", "constant"]
    params["learning_rate_schedule"] = st.selectbox("Learning rate schedule", schedules)
    weight = st.select_slider("Adaptation weight", ["default", 0.03, 0.1, 0.3, 1.0, 3.0], 1.0)
    if weight != "default":
        params["adaptation_weight"] = weight
    params["adaptation_schedule"] = st.selectbox("Adaptation schedule", ["ramp", "constant"])
    params["label_shift"] = "auto" if st.toggle("Correct for label shift", True) else None
    return Settings(shift_params, labels_per_class, methods, params, seed_count)


def render_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def plot_method(name: str, model: Estimator, task: Task) -> tuple[bytes, str]:
    """The image of a fitted model, and the code that draws it."""
    figure = Figure((14, 3.3), layout="constrained")
    data = (model, task.X, task.y, task.X_target)
    display: PanelsDisplay | BoundaryDisplay
    if isinstance(model, BaseDeep):
        display = PanelsDisplay.from_estimator(*data, ax=figure.subplots(1, 4))
    else:
        display = BoundaryDisplay.from_estimator(*data, ax=figure.add_subplot(1, 4, 1))
    return render_png(figure), make_plot_code(name, type(display).__name__)


@st.cache_data(show_spinner="Fitting", max_entries=50)
def compute_results(code: str) -> tuple[str, list[str], bytes, dict[str, tuple[bytes, str]]]:
    """The summary table, the errors, the image of the scores, and each method's image and code."""
    with warnings.catch_warnings(action="ignore"):  # failures are reported from `runs`
        namespace = run_code(code)
    task, comparison = namespace["task"], namespace["comparison"]
    failed_runs = comparison.runs.dropna(subset="error").drop_duplicates("method")
    errors = [f"{run.method}: {run.error}" for run in failed_runs.itertuples()]
    plots = {
        name: plot_method(name, task.fit(model), task)
        for name, model in namespace["methods"].items()
        if name not in set(failed_runs["method"])
    }
    score_image = render_png(make_figure(ComparisonDisplay(comparison)))
    return comparison.to_markdown(), errors, score_image, plots


def main() -> None:
    st.set_page_config("skda playground", layout="wide")
    st.title("skda playground")
    with st.sidebar:
        settings = read_controls()
    try:
        task = run_code(make_task_code(settings))["task"]
    except ValueError as error:
        st.error(str(error))
        return
    left, right = st.columns(2)
    preview = Figure((4.2, 3.2), layout="constrained")
    classes = None if task.is_regression else np.unique(task.y)
    scatter_domains(preview.add_subplot(), task.X, task.X_target, task.y, classes)
    left.image(render_png(preview))
    code = make_comparison_code(settings, task)
    table, errors, score_image, plots = compute_results(code)
    st.markdown(table)
    st.caption("Means over seeds with 95% intervals. The plots show seed 0.")
    right.image(score_image)
    for message in errors:
        st.error(message)
    for name, (image, plot_code) in plots.items():
        st.subheader(name)
        st.image(image)
        code += f"\n{plot_code}"
    code += "\nplt.show()"
    st.subheader("Python code")
    st.code(code)
    st.download_button("Download", code, "playground.py")


if __name__ == "__main__":
    main()
