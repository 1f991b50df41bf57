"""Sphinx settings. Build with ``./run docs``."""

from importlib import import_module
from pathlib import Path

import skda

project = "skda"
release = skda.__version__
copyright = "the skda developers"
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
html_theme = "furo"
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "generated/gallery",
    "ignore_pattern": r"(^|/)workflow",
    "download_all_examples": False,
    "write_computation_times": False,
}

MODULE_TITLES = {
    "skda": "Estimators",
    "skda.metrics": "Scorers and distances",
    "skda.model_selection": "Model selection",
    "skda.diagnosis": "Diagnosis",
    "skda.uncertainty": "Performance reports",
    "skda.datasets": "Datasets",
    "skda.plot": "Plots",
    "skda.experiments": "Experiments",
    "skda.nn": "Torch layers and losses",
    "skda.deep": "Base classes of deep methods",
    "skda.shallow": "Solvers",
}


def write_api_reference():
    """List each public function and class once, under the first module that exports it."""
    lines = ["API reference", "============="]
    documented = set()
    for module_name, title in MODULE_TITLES.items():
        lines += ["", title, "-" * len(title), "", f".. currentmodule:: {module_name}", ""]
        lines += [".. autosummary::", "   :toctree: api", "   :nosignatures:", ""]
        module = import_module(module_name)
        for name in module.__all__:
            member = getattr(module, name)
            if callable(member) and member not in documented:
                documented.add(member)
                lines.append(f"   {name}")
    output_directory = Path(__file__).with_name("generated")
    output_directory.mkdir(exist_ok=True)
    (output_directory / "api.rst").write_text("\n".join(lines) + "\n")


write_api_reference()
