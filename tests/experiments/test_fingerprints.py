"""The fingerprints that name stored runs."""

import functools

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.decomposition import PCA

from skda._data.hashing import compute_fingerprint


def test_fingerprints_of_tables_and_modules():
    def make_encoder(seed):
        torch.manual_seed(seed)
        return torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.LazyLinear(3))

    assert (
        compute_fingerprint(make_encoder(0))
        == compute_fingerprint(make_encoder(0))
        != compute_fingerprint(make_encoder(1))
    )
    frame = pd.DataFrame({"a": ["x", None], "b": [1.0, 2.0]})
    others = frame.rename(columns={"a": "c"}), frame.assign(a=["x", "y"]), frame.astype("category")
    assert len({compute_fingerprint(table) for table in (frame, frame.copy(), *others)}) == 4


def test_fingerprints_cover_the_globals_of_user_code(monkeypatch):
    monkeypatch.setattr("__main__.__file__", pytest.__file__, raising=False)

    def fingerprint_code(code):
        namespace = {"__name__": "__main__", "np": np, "functools": functools, "PCA": PCA}
        exec(code, namespace)
        return compute_fingerprint(namespace["entry_point"])

    for code in (
        "class entry_point:\n    PARAMS = {'C': N}",
        "@functools.cache\ndef helper(): return N\ndef entry_point(X): return helper()",
        "pca = PCA(1).fit([[0], [N]])\ndef entry_point(X): return pca.transform(X)",
        "helpers = type(np)('helpers'); helpers.size = N\ndef entry_point(X): return helpers.size",
    ):
        assert (
            fingerprint_code(code.replace("N", "1"))
            == fingerprint_code(code.replace("N", "1"))
            != fingerprint_code(code.replace("N", "2"))
        )
    assert fingerprint_code("log = 1\ndef entry_point(X): return np.log(X)") == fingerprint_code(
        "def entry_point(X): return np.log(X)"
    )
    annotated = "class entry_point:\n    size: int = 1\n"
    assert fingerprint_code(annotated) == fingerprint_code(
        f"\n\n{annotated}entry_point.__annotations__"
    )


def test_fingerprint_visits_each_function_once():
    namespace = {"__name__": "__main__"}
    exec("\n".join(f"def f{k}(): return f{k + 1}(), f{k + 2}()" for k in range(60)), namespace)
    assert compute_fingerprint(namespace["f0"]) != compute_fingerprint(namespace["f1"])
