"""The installed package, and the code in the documentation."""

import ast
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Also matches "py" and "pycon" fences, so that a page fails if such a fence is its only code.
PAGES_WITH_CODE = [page for page in PAGES if "```py" in page.read_text()]

INSTALLED_PACKAGE_SCRIPT = """
import pathlib, sys, skda
assert pathlib.Path(skda.__file__).with_name("py.typed").exists()
assert skda.__file__.startswith(sys.argv[1]), skda.__file__
X = [[i, i % 3] for i in range(20)]
print(skda.DANNClassifier(max_steps=5).fit(X, ["a", "b"] * 10, X_target=X).predict(X).shape)
"""

IMPORT_SCRIPT = """
import sys, sklearn
initial_config = sklearn.get_config()
import skda
X = [[i, i % 3] for i in range(20)]
y = [0, 1] * 10
for name in vars(skda.shallow).keys() & set(skda.__all__):
    if not name.startswith(("OTMapping", "JDOT")):  # these use POT, which imports torch
        params = {"y_target": y} if name.startswith(("TrAdaBoost", "FeatureAugmentation")) else {}
        getattr(skda, name)().fit(X, y, X_target=X, **params).predict(X)
skda.diagnose(X, y, skda.datasets.make_shift().X)
assert "torch" not in sys.modules
import torch
initial_rng_state = torch.get_rng_state()
from skda import *
print(sklearn.get_config() == initial_config and initial_rng_state.equal(torch.get_rng_state()))
"""


def run_command(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


def run_python(*arguments, **options):
    return run_command(sys.executable, *arguments, **options)


def copy_project_files(names, destination):
    destination.mkdir(exist_ok=True)
    ignore = shutil.ignore_patterns("__pycache__", "generated")
    for name in names:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, destination / name, ignore=ignore)
        else:
            shutil.copy(ROOT / name, destination)


def build_wheel(project_directory):
    run_python("-m", "build", "--wheel", "--no-isolation", cwd=project_directory)
    (wheel,) = (project_directory / "dist").glob("*.whl")
    return wheel


def create_repository(project_directory):
    git = "git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"
    for arguments in (["init"], ["add", "."], ["commit", "-m", "copy"]):
        run_command(*git, *arguments, cwd=project_directory)
    return f"git+{project_directory.as_uri()}"


@pytest.mark.parametrize("make_requirement", [build_wheel, create_repository], ids=["wheel", "git"])
def test_installed_package_runs_outside_the_checkout(make_requirement, tmp_path):
    project_directory = tmp_path / "project"
    site_directory = tmp_path / "site"
    copy_project_files(["skda", "pyproject.toml", "setup.py", "README.md"], project_directory)
    requirement = make_requirement(project_directory)
    offline_options = "--no-deps", "--no-index", "--no-build-isolation"
    run_python("-m", "pip", "install", *offline_options, "--target", site_directory, requirement)
    env = {**os.environ, "PYTHONPATH": str(site_directory)}
    output = run_python("-c", INSTALLED_PACKAGE_SCRIPT, site_directory, cwd=tmp_path, env=env)
    assert output == "(20,)\n"


def test_import_keeps_global_state_and_does_not_load_torch():
    assert run_python("-c", IMPORT_SCRIPT) == "True\n"


def test_documentation_builds_with_its_gallery(tmp_path):
    copy_project_files(["docs", "examples", "README.md", "CHANGELOG.md"], tmp_path)
    env = {**os.environ, "OMP_NUM_THREADS": "1"}
    arguments = "--fail-on-warning", "--quiet", "docs", "html"
    run_python("-m", "sphinx", *arguments, cwd=tmp_path, env=env)
    examples = list((ROOT / "examples").glob("plot_*.py"))
    assert len(examples) >= 10
    for example in examples:
        assert (tmp_path / f"html/_images/sphx_glr_{example.stem}_001.png").exists()
    assert (tmp_path / "html/generated/api/skda.DANNClassifier.html").exists()


def test_workflow_example_reports_errors_and_coverage(capsys):
    runpy.run_path(ROOT / "examples" / "workflow.py")
    output = capsys.readouterr().out
    trees_error, corrected_error = map(float, re.findall(r"(?:trees|labels) +([\d.]+)", output))
    assert corrected_error < 1.05 * trees_error
    assert int(re.search(r"intervals hold (\d+)%", output)[1]) >= 85


def has_top_level_call(code):
    """Whether running ``code`` calls something outside imports, definitions and conditionals."""
    return any(
        isinstance(node, ast.Call)
        for statement in ast.parse(code).body
        if isinstance(statement, ast.Assign | ast.Expr | ast.For | ast.With)
        for node in ast.walk(statement)
    )


@pytest.mark.parametrize("page", PAGES_WITH_CODE, ids=lambda page: page.name)
def test_documentation_code_runs_without_error(page, tmp_path, monkeypatch):
    """The blocks of a page run as one script. Its output is not checked."""
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
    assert has_top_level_call(code), f"{page.name} has no ```python block that calls anything."
    monkeypatch.chdir(tmp_path)
    Path("page.py").write_text(code)
    runpy.run_path("page.py")
