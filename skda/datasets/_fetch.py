"""Public data sets, downloaded once into scikit-learn's data directory."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat
from sklearn import datasets
from sklearn.utils import Bunch

from skda._utils.sklearn_compat import StrOptions, validate_params
from skda.datasets._digits import blend_with_photographs
from skda.datasets._split import split_by_domain
from skda.datasets._task import Task

DataHome = str | PathLike[str] | None

_LIBSVM = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass"
_SVHN = "http://ufldl.stanford.edu/housenumbers"
# Each file's base URL and SHA-256 checksum.
FILES = {
    "mnist.npz": (
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets",
        "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1",
    ),
    "usps.bz2": (_LIBSVM, "3771e9dd6ba685185f89867b6e249233dd74652389f263963b3b741e994b034f"),
    "usps.t.bz2": (_LIBSVM, "a9c0164e797d60142a50604917f0baa604f326e9a689698763793fa5d12ffc4e"),
    "train_32x32.mat": (_SVHN, "435e94d69a87fde4fd4d7f3dd208dfc32cb6ae8af2240d066de1df7508d083b8"),
    "test_32x32.mat": (_SVHN, "cdce80dfb2a2c4c6160906d0bd7c68ec5a99d7ca4831afa54f09182025b6a75b"),
}


def fetch_mnist(*, data_home: DataHome = None) -> Bunch:
    """MNIST, by LeCun, Cortes and Burges: 60,000 + 10,000 grayscale digits of 28 by 28 pixels.

    Parameters
    ----------
    data_home : path or None, default=None
        As in scikit-learn. Downloads are cached in its subdirectory ``skda``.

    Returns
    -------
    Bunch
        uint8 images ``X_train`` and ``X_test``, and their digits ``y_train`` and ``y_test``.
    """
    with np.load(_download_file("mnist.npz", data_home)) as file:
        return _make_bunch(file["x_train"], file["y_train"], file["x_test"], file["y_test"])


def fetch_usps(*, data_home: DataHome = None) -> Bunch:
    """USPS (Hull, 1994): 7291 + 2007 gray digits of 16 by 16 pixels, as in :func:`fetch_mnist`."""
    return _make_bunch(*_load_usps("usps.bz2", data_home), *_load_usps("usps.t.bz2", data_home))


def fetch_svhn(*, data_home: DataHome = None) -> Bunch:
    """SVHN (Netzer et al., 2011): color digits of 32 by 32 pixels, as in :func:`fetch_mnist`.

    It is for non-commercial use only.
    """
    return _make_bunch(*_load_svhn("train", data_home), *_load_svhn("test", data_home))


def fetch_mnist_m(
    *,
    photographs: Sequence[Any] | None = None,
    data_home: DataHome = None,
    random_state: int | None = 0,
) -> Bunch:
    """The images of :func:`fetch_mnist`, transformed by :func:`blend_with_photographs`."""
    mnist = fetch_mnist(data_home=data_home)
    images = np.concatenate([mnist.X_train, mnist.X_test])
    blended = blend_with_photographs(images, photographs, random_state)
    X_train, X_test = np.split(blended, [len(mnist.X_train)])
    return _make_bunch(X_train, mnist.y_train, X_test, mnist.y_test)


_DIGIT_FETCHERS: dict[str, Callable[..., Bunch]] = {
    "mnist": fetch_mnist,
    "mnist_m": fetch_mnist_m,
    "usps": fetch_usps,
    "svhn": fetch_svhn,
}


@validate_params({name: [StrOptions(set(_DIGIT_FETCHERS))] for name in ("source", "target")})
def fetch_digits(
    source: str = "mnist", target: str = "usps", *, data_home: DataHome = None
) -> Task:
    """Adapt between two of "mnist", "mnist_m", "usps" and "svhn", and score on the test images."""
    source_data = _DIGIT_FETCHERS[source](data_home=data_home)
    target_data = _DIGIT_FETCHERS[target](data_home=data_home)
    return Task(
        X=source_data.X_train,
        y=source_data.y_train,
        X_target=target_data.X_train,
        y_true=target_data.y_train,
        X_test=target_data.X_test,
        y_test=target_data.y_test,
        name=f"{source} to {target}",
    )


@validate_params({"name": [StrOptions({"adult", "bikes", "housing"})]})
def fetch_table(name: str, *, data_home: DataHome = None) -> Task:
    """A real table with a natural shift.

    Parameters
    ----------
    name : {"adult", "bikes", "housing"}
        - ``"adult"``: high income, from men to women (Becker and Kohavi, 1996).
        - ``"bikes"``: hourly rentals, from 2011 to 2012 (Fanaee-T and Gama, 2013).
        - ``"housing"``: house values, from the south of California to the north, without the
          coordinates (Pace and Barry, 1997).
    data_home : path or None, default=None
        As in scikit-learn.
    """
    options = {"data_home": data_home, "as_frame": True, "return_X_y": True}
    if name == "adult":
        X, y = datasets.fetch_openml(data_id=1590, **options)
        return split_by_domain(X, y, "sex", target="Female")
    if name == "bikes":
        X, y = datasets.fetch_openml("Bike_Sharing_Demand", version=2, **options)
        years = 2011 + X["year"]
        return split_by_domain(X.drop(columns="year"), y, years, target=2012, regression=True)
    X, y = datasets.fetch_california_housing(**options)
    regions = np.where(X["Latitude"] < 36, "south", "north")
    return split_by_domain(X.drop(columns=["Latitude", "Longitude"]), y, regions, target="north")


def _download_file(name: str, data_home: DataHome) -> Path:
    directory = Path(datasets.get_data_home(data_home), "skda")
    directory.mkdir(exist_ok=True)
    base_url, sha256 = FILES[name]
    return Path(datasets.fetch_file(f"{base_url}/{name}", directory, name, sha256))


def _load_usps(name: str, data_home: DataHome) -> tuple[np.ndarray, np.ndarray]:
    """The file has pixel values in [-1, 1] and labels from 1."""
    path = _download_file(name, data_home)
    X, y = datasets.load_svmlight_file(path, n_features=256, zero_based=False)
    return (127.5 * (X.toarray() + 1)).round().reshape(-1, 16, 16), y - 1


def _load_svhn(split: str, data_home: DataHome) -> tuple[np.ndarray, np.ndarray]:
    """The file has the sample axis last, and the label 10 for the digit 0."""
    arrays = loadmat(_download_file(f"{split}_32x32.mat", data_home))
    return np.moveaxis(arrays["X"], -1, 0), arrays["y"].ravel() % 10


def _make_bunch(
    X_train: np.ndarray, y_train: np.ndarray, X_test: np.ndarray, y_test: np.ndarray
) -> Bunch:
    return Bunch(
        X_train=np.ascontiguousarray(X_train, np.uint8),
        y_train=y_train.astype(int),
        X_test=np.ascontiguousarray(X_test, np.uint8),
        y_test=y_test.astype(int),
    )
