"""The fetchers, on small files in the published formats."""

import bz2
import hashlib
import shutil
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from skda import datasets
from skda.datasets import _fetch

RNG = np.random.default_rng(0)
MNIST = RNG.integers(256, size=(6, 28, 28), dtype=np.uint8)
SVHN = RNG.integers(256, size=(3, 32, 32, 3), dtype=np.uint8)


@pytest.fixture
def data_home(tmp_path, monkeypatch):
    """An empty data directory. The download URLs point to a local server."""
    server_root = tmp_path / "server"
    server_root.mkdir()
    digits = np.arange(6, dtype=np.uint8)
    np.savez(
        server_root / "mnist.npz",
        x_train=MNIST[:4],
        y_train=digits[:4],
        x_test=MNIST[4:],
        y_test=digits[4:],
    )
    for name in ("usps.bz2", "usps.t.bz2"):
        pixels = " ".join(f"{column}:{1 if column == 2 else -1}" for column in range(1, 257))
        (server_root / name).write_bytes(bz2.compress(f"1 {pixels}\n10 {pixels}\n".encode()))
    for part in ("train", "test"):
        savemat(
            server_root / f"{part}_32x32.mat",
            {"X": SVHN.transpose(1, 2, 3, 0), "y": [[10], [1], [9]]},
        )
    handler = partial(SimpleHTTPRequestHandler, directory=server_root)
    server = HTTPServer(("127.0.0.1", 0), handler)
    base_url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    files = {
        path.name: (base_url, hashlib.sha256(path.read_bytes()).hexdigest())
        for path in server_root.iterdir()
    }
    assert files.keys() == _fetch.FILES.keys()
    monkeypatch.setattr(_fetch, "FILES", files)
    with server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield tmp_path / "data_home"
        server.shutdown()


def test_digits_are_decoded(data_home):
    mnist = datasets.fetch_mnist(data_home=data_home)
    np.testing.assert_array_equal(mnist.X_test, MNIST[4:])
    usps = datasets.fetch_usps(data_home=data_home)
    assert usps.y_train.tolist() == [0, 9]
    assert usps.X_train[0, 0, 1] == usps.X_train[0].sum() == 255
    svhn = datasets.fetch_svhn(data_home=data_home)
    np.testing.assert_array_equal(svhn.X_train, SVHN)
    assert svhn.y_test.tolist() == [0, 1, 9]


def test_downloads_are_cached_and_checksummed(data_home):
    datasets.fetch_mnist(data_home=data_home)
    (data_home / "skda" / "mnist.npz").write_bytes(b"truncated")
    datasets.fetch_mnist(data_home=data_home)
    shutil.rmtree(data_home.parent / "server")
    task = datasets.fetch_digits("mnist", "mnist_m", data_home=data_home)
    assert task.X.shape == (4, 28, 28)
    assert task.X_target.shape == (4, 28, 28, 3)
    assert task.y_test.tolist() == [4, 5]


@pytest.mark.parametrize(
    ("name", "columns", "regression"),
    [
        ("adult", {"sex": pd.Categorical(["Male", "Male", "Female"])}, False),
        ("bikes", {"year": [0, 0, 1]}, True),
        ("housing", {"Latitude": [33, 34, 38], "Longitude": -120}, True),
    ],
)
def test_domain_column_is_removed_from_the_features(name, columns, regression, monkeypatch):
    X = pd.DataFrame({"kept": [1, 2, 3], **columns})
    y = pd.Series([1.5, 2, 3.5] if name == "housing" else [1, 2, 3])
    for function in ("fetch_openml", "fetch_california_housing"):
        monkeypatch.setattr(_fetch.datasets, function, lambda *args, **kwargs: (X, y))
    task = datasets.fetch_table(name)
    assert task.X_target.to_dict("list") == {"kept": [3]}
    assert task.is_regression == regression
