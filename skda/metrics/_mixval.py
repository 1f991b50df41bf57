"""MixVal (Hu et al., 2023): whether a sample keeps its predicted class under mixup."""

import numpy as np
import pandas as pd
from scipy import sparse

from skda._data.containers import to_array, to_pandas_or_array
from skda._data.tensors import is_tensor_input, read_tensors
from skda._utils.types import Estimator, Matrix, UserData

_MIXUP_WEIGHT = 0.55
_MAX_DISCRETE_VALUES = 31


def score_mixval(model: Estimator, X: UserData, rng: np.random.Generator) -> float:
    """The accuracy on the pseudo-labels, averaged over intra-class and inter-class mixtures."""
    pseudo_labels = np.asarray(model.predict(X))
    codes = pd.factorize(pseudo_labels)[0]
    if codes.max() == 0:
        return 0.0
    order = np.argsort(codes, kind="stable")
    counts = np.bincount(codes)
    class_starts = (counts.cumsum() - counts)[codes]
    intra_class = order[class_starts + rng.integers(counts[codes])]
    inter_class = order[(class_starts + rng.integers(counts[codes], len(codes))) % len(codes)]
    mixtures = (mix_samples(X, partners, rng) for partners in (intra_class, inter_class))
    return float(np.mean([model.predict(mixture) == pseudo_labels for mixture in mixtures]))


def mix_samples(X: UserData, partners: np.ndarray, rng: np.random.Generator) -> UserData:
    """Mix each sample with the one at its index in ``partners``.

    Text, dates, missing values and discrete numbers cannot be interpolated, so each such cell is
    drawn from one of the two samples.
    """
    X = to_pandas_or_array(X)
    if sparse.issparse(X):
        return _interpolate_rows(sparse.csr_array(X), partners)
    if is_tensor_input(X):
        tensors = np.concatenate(read_tensors(X, "X_target").load_batches(slice(None)))
        mixture = np.float32(_MIXUP_WEIGHT) * tensors
        mixture += np.float32(1 - _MIXUP_WEIGHT) * tensors[partners]
        return mixture.round().astype(np.uint8) if tensors.dtype == np.uint8 else mixture
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(to_array(X, "X_target"))
    columns = {}
    for name, column in frame.items():
        rows = np.where(rng.random(len(frame)) < _MIXUP_WEIGHT, np.arange(len(frame)), partners)
        columns[name] = column.iloc[rows].reset_index(drop=True)
        if column.infer_objects().dtype.kind in "iuf" and column.nunique() > _MAX_DISCRETE_VALUES:
            values = column.to_numpy(float, na_value=np.nan)
            interpolated = _interpolate_rows(values, partners)
            columns[name] = pd.Series(interpolated).fillna(pd.Series(values[rows]))
    return pd.DataFrame(columns) if frame is X else pd.DataFrame(columns).to_numpy()


def _interpolate_rows(X: Matrix, partners: np.ndarray) -> Matrix:
    return _MIXUP_WEIGHT * X + (1 - _MIXUP_WEIGHT) * X[partners]
