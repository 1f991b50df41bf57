"""Synthetic shifts, digits, public data sets and image directories, as tasks to fit and score."""

from skda._utils.exports import set_public_module
from skda.datasets._digits import (
    blend_with_photographs,
    make_corrupted_digits,
    make_rotating_digits,
)
from skda.datasets._fetch import (
    fetch_digits,
    fetch_mnist,
    fetch_mnist_m,
    fetch_svhn,
    fetch_table,
    fetch_usps,
)
from skda.datasets._image_files import ImageFiles, load_image_folders
from skda.datasets._indexed import make_circle, make_sine
from skda.datasets._split import split_by_domain
from skda.datasets._synthetic import make_shift
from skda.datasets._task import Task

__all__ = [
    "ImageFiles",
    "Task",
    "blend_with_photographs",
    "fetch_digits",
    "fetch_mnist",
    "fetch_mnist_m",
    "fetch_svhn",
    "fetch_table",
    "fetch_usps",
    "load_image_folders",
    "make_circle",
    "make_corrupted_digits",
    "make_rotating_digits",
    "make_shift",
    "make_sine",
    "split_by_domain",
]

set_public_module(__name__)
