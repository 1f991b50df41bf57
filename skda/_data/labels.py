"""Validate the per-sample arguments: labels, weights and domain names."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from skda._data.containers import get_column_order, to_array, to_pandas_or_array
from skda._data.samples import Samples
from skda._data.spelling import match_spelling, unify_names
from skda._utils.formatting import format_values
from skda._utils.types import UserData

MAX_DOMAINS = 100
MAX_INTEGER_CLASSES = 20


def check_sample_count(
    shape: tuple[int, ...], input_name: str, sample_count: int, table_name: str = "X"
) -> None:
    if shape[:1] != (sample_count,):
        hint = ", with None or NaN where it is unlabelled" if input_name == "y_target" else ""
        raise ValueError(
            f"Found inconsistent numbers of samples: {input_name} has shape {shape} but "
            f"{table_name} has {sample_count} rows. Pass one entry for each row{hint}."
        )


def _check_single_column(shape: tuple[int, ...], input_name: str, noun: str) -> None:
    if any(size != 1 for size in shape[1:]):
        raise ValueError(f"{input_name} must hold one {noun} for each row; got shape {shape}.")


def read_sample_array(
    values: UserData, input_name: str, sample_count: int, table_name: str = "X"
) -> np.ndarray:
    values = to_pandas_or_array(values)
    if sparse.issparse(values):
        raise TypeError(f"{input_name} is sparse. Pass {input_name}.toarray().")
    if isinstance(values, pd.Series | pd.DataFrame) and values.isna().any(axis=None):
        values = values.astype(object)  # a cast to float would round large integers
    array = to_array(values, input_name)
    check_sample_count(array.shape, input_name, sample_count, table_name)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: pass {input_name} as real numbers.")
    return array


def read_series(values: UserData, input_name: str, sample_count: int) -> pd.Series:
    """One value for each sample. The dtype is kept, including the order of a categorical."""
    if isinstance(values, str):
        raise TypeError(f"{input_name} must hold a value for each row. Pass table[{values!r}].")
    values = to_pandas_or_array(values)
    frame = pd.DataFrame(values if np.ndim(values) else [values])
    check_sample_count(np.shape(values) or (1,), input_name, sample_count)
    _check_single_column(frame.shape, input_name, "value")
    if frame.isna().any(axis=None):
        raise ValueError(f"{input_name} has missing values. Impute them, or drop those rows.")
    return frame.iloc[:, 0].reset_index(drop=True)


def read_labels(
    y: UserData, y_target: UserData, source_count: int, target_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The source labels, the non-missing target labels, and the row indices of the latter."""
    y, y_target = to_pandas_or_array(y), to_pandas_or_array(y_target)
    if isinstance(y, pd.DataFrame) and isinstance(y_target, pd.DataFrame) and y.shape[1] > 1:
        y_target = y_target.iloc[:, get_column_order(y_target.columns, y.columns, "y_target")]
    y = read_sample_array(y, "y", source_count)
    if pd.isna(y).any():
        raise ValueError(
            "Input y contains NaN or missing labels. Drop those rows, or pass them as X_target."
        )
    if y_target is None:
        return y, y[:0], np.arange(0)
    y_target = read_sample_array(y_target, "y_target", target_count, "X_target")
    is_missing = pd.isna(y_target).reshape(target_count, -1)
    if (is_missing.any(axis=1) != is_missing.all(axis=1)).any():
        raise ValueError("y_target has rows with only some outputs. Pass all of a row's or none.")
    labelled_indices = np.flatnonzero(~is_missing[:, 0])
    y_target = y_target[labelled_indices] if len(labelled_indices) else y[:0]
    return y, y_target, labelled_indices


def make_partial_labels(labels: np.ndarray, indices: np.ndarray, sample_count: int) -> np.ndarray:
    """A ``y_target`` with ``labels`` at ``indices``, and ``None`` elsewhere."""
    y_target = np.full((sample_count, *labels.shape[1:]), None)
    y_target[indices] = labels
    return y_target


def encode_classes(y: np.ndarray, y_target: np.ndarray) -> tuple[np.ndarray, ...]:
    """The sorted classes, and both sets of labels as class indices."""
    _check_single_column(y.shape, "y", "label")
    _check_single_column(y_target.shape, "y_target", "label")
    y = column_or_1d(y, warn=True)
    codes, labels = pd.factorize(y.astype(y.dtype.newbyteorder("="), copy=False))
    if labels.dtype == object:
        if len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError(f"y mixes strings and other types: {format_values(labels)}. Use one.")
        labels = pd.Series(labels, dtype=object).infer_objects().to_numpy()
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == labels.round())).all():
        raise ValueError(
            "Unknown label type: y holds continuous or infinite values. Use a regressor, or pass "
            "class labels as integers or strings."
        )
    if len(labels) < 2:
        raise ValueError(f"y has only one class, {format_values(labels)}. Pass at least two.")
    classes, class_indices = np.unique(labels, return_inverse=True)
    index_by_class = {label: index for index, label in enumerate(classes)}
    y_target = match_spelling(y_target.ravel(), classes)
    if unknown := [label for label in dict.fromkeys(y_target) if label not in index_by_class]:
        raise ValueError(
            f"y_target has labels that y lacks: {format_values(unknown)}; y has "
            f"{format_values(classes)}. Mark unlabelled rows with None or NaN."
        )
    target_indices = np.array([index_by_class[label] for label in y_target], dtype=np.intp)
    return classes, class_indices[codes], target_indices


def respell_labels(labels: UserData, y: UserData) -> UserData:
    """Target labels in the spelling of the classes of ``y``; the same object if none changes."""
    values = to_array(to_pandas_or_array(labels), "labels")
    classes = pd.unique(np.ravel(to_pandas_or_array(y)))
    if not any(isinstance(label, str) for label in (*classes[:1], *pd.unique(values.ravel()))):
        return labels
    is_labelled = pd.notna(values)
    matched = match_spelling(values[is_labelled], classes)
    if (matched == values[is_labelled]).all():
        return labels
    respelled = values.astype(object)
    respelled[is_labelled] = matched
    return respelled


def is_regression_target(y: UserData) -> bool:
    """Whether ``y`` holds non-integer numbers, or many integers that are not class indices."""
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        return False
    counts = pd.Series(np.ravel(to_pandas_or_array(y))).infer_objects().value_counts()
    if counts.index.dtype.kind not in "iuf":
        return False
    values = counts.index.to_numpy(float)
    if (values != np.round(values)).any():
        return True
    if len(values) <= MAX_INTEGER_CLASSES:
        return False
    is_consecutive = values.min() in (0, 1) and np.ptp(values) == len(values) - 1
    return not (is_consecutive and counts.min() > 1)


def encode_outputs(y: np.ndarray, y_target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both sets of labels as float64, with a column for each output."""
    if y.ndim > 2 or y.size == 0:
        raise ValueError(f"y must have one or two dimensions and a column; got shape {y.shape}.")
    y = to_numbers(y, "y").reshape(len(y), -1)
    if y_target.size != len(y_target) * y.shape[1]:
        raise ValueError(f"y_target must have {y.shape[1]} output(s) like y; got {y_target.shape}.")
    return y, to_numbers(y_target, "y_target").reshape(-1, y.shape[1])


def to_numbers(values: np.ndarray, input_name: str) -> np.ndarray:
    """Convert to float64, and check that the values are finite."""
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{input_name} must hold numbers ({error}). Convert it.") from error
    if not np.isfinite(numbers).all():
        raise ValueError(f"Input {input_name} contains NaN or infinity. Drop or fix those rows.")
    return numbers


def read_weights(sample_weight: UserData, sample_count: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(sample_count, sample_weight)
    weights = read_sample_array(sample_weight, "sample_weight", sample_count)
    weights = to_numbers(weights, "sample_weight")
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be 1-dimensional; got shape {weights.shape}.")
    if (weights < 0).any():
        raise ValueError(f"Negative values in sample_weight: {weights.min()}. Pass weights >= 0.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero. Pass at least one positive weight.")
    return weights


def read_domains(domain: UserData, input_name: str, samples: Samples) -> np.ndarray | None:
    """The integer code of each sample's domain."""
    if domain is None:
        return None
    names = read_sample_array(domain, input_name, len(samples), samples.input_name)
    _check_single_column(names.shape, input_name, "name")
    codes = factorize_domains(unify_names(pd.Series(names.ravel())).to_numpy())
    if (codes < 0).any():
        raise ValueError(f"{input_name} has missing names. Name the domain of every sample.")
    if codes.max() >= MAX_DOMAINS:
        raise ValueError(
            f"{input_name} has {codes.max() + 1} distinct names and the limit is {MAX_DOMAINS}. "
            "Group the samples into fewer domains, for example with pd.qcut."
        )
    return codes


def factorize_domains(names: np.ndarray) -> np.ndarray:
    """Number domains in order of appearance, so that their names do not affect the result."""
    return np.asarray(pd.factorize(names)[0])
