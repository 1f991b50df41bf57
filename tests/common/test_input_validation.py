"""Input containers, dtypes and invalid input. The code under test is shared by all estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from helpers import (
    is_baseline,
    make_shift,
    make_small_estimator,
    needs_target_labels,
    predict_outputs,
    set_max_steps,
    to_frame,
    to_mixed_frame,
)
from numpy.testing import assert_allclose, assert_array_equal
from representatives import parametrize_representatives
from scipy import sparse
from sklearn.base import is_classifier

import skda

LABEL_CONVERTERS = {
    "strings": lambda y: np.array(["no", "yes"])[y],
    "list": lambda y: np.array(["no", "yes"])[y].tolist(),
    "booleans": lambda y: y == 1,
    "signs": lambda y: 2 * y - 1,
    "one-based": lambda y: y + 1,
    "floats": lambda y: y.astype(float),
    "objects": lambda y: y.astype(object),
    "categorical": lambda y: pd.Series(pd.Categorical.from_codes(1 - y, ["yes", "no", "unused"])),
    "nullable": lambda y: pd.Series(y, dtype="Int64"),
    "arrow": lambda y: pd.Series(np.array(["no", "yes"])[y], dtype="string[pyarrow]"),
    "frame": lambda y: pd.DataFrame({"label": y}),
    "polars": lambda y: pl.Series(np.array(["no", "yes"])[y]),
    "tensor": torch.tensor,
}
NUMERIC_TABLE_CONVERTERS = {
    "float32": lambda X: X.astype("f4"),
    "integers": lambda X: X.astype("i2"),
    "fortran": np.asfortranarray,
    "objects": lambda X: X.astype(object),
    "list": lambda X: X.tolist(),
    "tensor": lambda X: torch.tensor(X, requires_grad=True),
    "frame": to_frame,
    "nullable": lambda X: to_frame(X).astype("Int64"),
    "arrow dtypes": lambda X: to_frame(X).astype("double[pyarrow]"),
    "polars": lambda X: pl.DataFrame(X, schema=list("abcd"), orient="row"),
    "csr": sparse.csr_matrix,
    "coo": sparse.coo_array,
    "sparse frame": lambda X: to_frame(X).astype(pd.SparseDtype(float, 0)),
}
MIXED_TABLE_CONVERTERS = {
    "categorical": lambda frame: frame.astype(
        {"b": pd.CategoricalDtype(["unused", "low", "high"])}
    ),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow dtypes": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "list": lambda frame: frame.to_numpy().tolist(),
    "polars": pl.from_pandas,
    "polars categorical": lambda frame: pl.from_pandas(frame).cast({"b": pl.Categorical}),
    "arrow table": pa.Table.from_pandas,
    "padded text": lambda frame: frame.assign(b=" " + frame.b.fillna("")),
    "shuffled index": lambda frame: frame.set_axis(frame.index[::-1] * 3),
}


@parametrize_representatives(is_classifier)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
def test_label_types(model, shift):
    reference = shift.fit(model, y_target=shift.y_target)
    expected_probabilities = reference.predict_proba(shift.X)
    for name, convert in LABEL_CONVERTERS.items():
        fitted = shift.replace(y=convert(shift.y)).fit(model, y_target=convert(shift.y_target))
        assert_array_equal(fitted.predict_proba(shift.X), expected_probabilities, err_msg=name)
        expected_labels = np.ravel(np.asarray(convert(reference.predict(shift.X))))
        assert fitted.predict(shift.X).tolist() == expected_labels.tolist(), name


@parametrize_representatives()
def test_numeric_containers(model, shift, tmp_path):
    def to_memory_map(X):
        path = tmp_path / f"{len(X)}.npy"
        np.save(path, X)
        return np.load(path, mmap_mode="r")

    shift = shift.map(lambda X: 4 * X)  # integer values, which every dtype represents exactly
    expected = shift.predict_outputs(model)
    for name, convert in {**NUMERIC_TABLE_CONVERTERS, "memory map": to_memory_map}.items():
        actual = shift.map(convert).predict_outputs(model)
        assert_allclose(actual, expected, atol=1e-5, err_msg=name)


@parametrize_representatives()
def test_mixed_containers(model, shift):
    shift = shift.map(to_mixed_frame)
    expected = shift.predict_outputs(model)
    for name, convert in MIXED_TABLE_CONVERTERS.items():
        actual = shift.map(convert).predict_outputs(model)
        assert_allclose(actual, expected, atol=1e-5, err_msg=name)


@parametrize_representatives()
def test_columns_are_matched_by_name(model, shift):
    shift = shift.map(to_mixed_frame)
    reordered = shift.replace(X_target=shift.X_target[list("dbac")])
    assert_array_equal(reordered.predict_outputs(model), shift.predict_outputs(model))


@parametrize_representatives()
@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda frame: frame.drop(columns="c"), "missing: 'c'"),
        (lambda frame: frame.assign(e=1), "unexpected: 'e'"),
        (lambda frame: frame.rename(columns={"a": "A"}), "missing: 'a'; unexpected: 'A'"),
        (lambda frame: frame.assign(a="text"), "'a' holds text instead of numbers"),
        (lambda frame: frame.assign(b=1.5), "'b' holds numbers instead of text"),
        (lambda frame: frame.assign(a=np.inf), r"infinity in column\(s\) 'a'"),
        (lambda frame: frame[:0], "is empty"),
        (lambda frame: frame.set_axis(list("aacd"), axis=1), "repeated column names: 'a'"),
    ],
)
def test_invalid_table_is_rejected_and_the_previous_fit_is_kept(model, shift, corrupt, message):
    shift = shift.map(to_mixed_frame)
    fitted = shift.fit(model)
    expected = predict_outputs(fitted, shift.X_target)
    with pytest.raises(ValueError, match=f"X_target.*{message}"):
        fitted.fit(shift.X, shift.y, X_target=corrupt(shift.X_target))
    with pytest.raises(ValueError, match=message):
        fitted.predict(corrupt(shift.X_target))
    assert_array_equal(predict_outputs(fitted, shift.X_target), expected)


@parametrize_representatives()
def test_unseen_categories_and_empty_columns(model, shift):
    shift = shift.map(to_mixed_frame)
    shift = shift.map(lambda frame: frame.assign(constant=3, all_nan=np.nan, all_none=None))
    X = shift.X.assign(target_only=np.nan, source_only="x")
    X_target = shift.X_target.assign(target_only=shift.X_target.a, source_only=np.nan)
    X_target.loc[:5, "b"] = "only in the target"
    fitted = shift.replace(X=X, X_target=X_target).fit(model)
    min_score = 0.6 if is_classifier(model) else 0.1
    assert fitted.score(X_target, shift.y_target) > min_score
    X_unseen = X_target.assign(b="new", a=np.nan, all_none="word")
    assert np.isfinite(predict_outputs(fitted, X_unseen)).all()
    assert_array_equal(
        predict_outputs(fitted, X_target.assign(constant=1e6)), predict_outputs(fitted, X_target)
    )


@parametrize_representatives()
def test_invalid_labels_are_rejected(model, shift):
    with pytest.raises(ValueError, match="y contains NaN"):
        shift.replace(y=np.r_[np.nan, shift.y[1:]]).fit(model)
    with pytest.raises(ValueError, match=r"y .*infinit"):
        shift.replace(y=np.r_[np.inf, shift.y[1:]]).fit(model)
    if is_classifier(model):
        with pytest.raises(ValueError, match="only one class"):
            shift.replace(y=np.ones(120)).fit(model)
        with pytest.raises(ValueError, match=r"labels that y lacks: -1.*None or NaN"):
            shift.fit(model, y_target=np.full(90, -1))
    else:
        with pytest.raises(ValueError, match="y must hold numbers"):
            shift.replace(y=["low", "high"] * 60).fit(model)


@parametrize_representatives()
@pytest.mark.parametrize("sizes", [(25, 20), (33, 65), (30, 3000), (3000, 30)])
def test_domain_sizes(model, sizes):
    fitted = make_shift(model, *sizes).fit(set_max_steps(model))
    test_data = make_shift(model, 1, 500)
    assert fitted.score(test_data.X_target, test_data.y_target) > 0.6


@parametrize_representatives()
@pytest.mark.parametrize("n_target", [1, 3])
def test_too_few_target_samples_give_the_source_only_model(model, n_target):
    shift = make_shift(model, 120, n_target)
    if is_baseline(model) or needs_target_labels(model):
        assert np.isfinite(shift.predict_outputs(model)).all()
        return
    with pytest.warns(skda.NoAdaptationWarning, match="too few"):
        fitted = shift.fit(model)
    baseline_class = skda.SourceOnlyClassifier if is_classifier(model) else skda.SourceOnlyRegressor
    test_data = make_shift(model, 1, 500)
    source_only = shift.fit(make_small_estimator(baseline_class))
    baseline_score = source_only.score(test_data.X_target, test_data.y_target)
    assert fitted.score(test_data.X_target, test_data.y_target) >= baseline_score - 0.05


@parametrize_representatives()
def test_fit_is_invariant_to_column_units(model, shift):
    rescaled = shift.map(lambda X: X * [1e8, 1e-8, 1, 1] + [0, 0, 1e9, 0])
    assert_allclose(rescaled.predict_outputs(model), shift.predict_outputs(model), atol=1e-3)


@parametrize_representatives()
def test_collinear_columns_that_outnumber_the_samples(model, shift):
    def add_collinear_columns(X):
        return np.c_[np.tile(X, 40), X[:, :1] > 0, X[:, :1] <= 0]

    assert shift.map(add_collinear_columns).score(set_max_steps(model)) > 0.6


@parametrize_representatives()
def test_fit_is_robust_to_outliers(model, shift):
    shift.X[5, 0] = 1e12
    shift.X_target[7, 1] = -1e200
    assert shift.score(set_max_steps(model)) > 0.6


@parametrize_representatives(lambda model: hasattr(model, "learning_rate"))
def test_divergence_raises_and_the_previous_fit_is_kept(model, shift):
    fitted = shift.fit(model)
    expected = predict_outputs(fitted, shift.X)
    with pytest.raises(ValueError, match="Lower learning_rate"):
        fitted.set_params(learning_rate=1e30).fit(shift.X, shift.y, X_target=shift.X_target)
    assert_array_equal(predict_outputs(fitted, shift.X), expected)


@parametrize_representatives()
def test_column_types_are_not_inferred_again_in_predict(model, shift):
    def add_string_columns(X):
        indices = np.arange(len(X))
        days = np.array(["2020-01-01", "2020-02-01", "unknown"])[indices % 3]
        codes = pd.Categorical((indices % 40 + 100).astype(str))
        return to_frame(X).assign(day=days, code=codes)

    shift = shift.map(add_string_columns)
    fitted = shift.fit(model)
    expected = predict_outputs(fitted, shift.X_target)
    # By themselves, these codes would parse as numbers, and the first row's day as a date.
    X_strings = shift.X_target.astype({"code": str})
    assert_array_equal(predict_outputs(fitted, X_strings), expected)
    assert_allclose(predict_outputs(fitted, X_strings[:1]), expected[:1], atol=1e-5)
