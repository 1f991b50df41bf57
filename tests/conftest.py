import pytest
import torch
from helpers import SMALL_PARAMS, get_all_estimators, make_shift, make_small_estimator
from hypothesis import settings
from sklearn.base import is_classifier

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# The networks are small, and the tests run in parallel processes.
torch.set_num_threads(1)

ESTIMATORS = get_all_estimators()
CLASSIFIERS = [cls for cls in ESTIMATORS if is_classifier(cls())]


def pytest_addoption(parser):
    parser.addoption(
        "--every-estimator",
        action="store_true",
        help="run the tests of shared code on every estimator, not only on the representatives",
    )
    parser.addoption("--device", default="cpu", help="torch device of the small estimators")


def pytest_configure(config):
    SMALL_PARAMS["device"] = config.getoption("--device", "cpu")
    # Clear the default expression of pyproject.toml, but not a different one passed with -m.
    if config.getoption("--every-estimator", False) and config.option.markexpr == "not exhaustive":
        config.option.markexpr = ""


@pytest.fixture(params=ESTIMATORS, ids=lambda cls: cls.__name__)
def model(request):
    """Every exported estimator, unless the test uses ``parametrize_representatives``."""
    return make_small_estimator(request.param)


@pytest.fixture(params=CLASSIFIERS, ids=lambda cls: cls.__name__)
def classifier(request):
    return make_small_estimator(request.param)


@pytest.fixture
def shift(model):
    return make_shift(model)
