import numpy as np
import pytest

from skda import datasets
from skda.datasets._digits import CORRUPTIONS


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corruption_increases_with_strength(corruption):
    clean = datasets.make_corrupted_digits("noise", 0, random_state=0).X_target.astype(float)
    tasks = [datasets.make_corrupted_digits(corruption, s, random_state=0) for s in (0, 0.4, 1)]
    differences = [np.abs(task.X_target - clean).mean() for task in tasks]
    assert 0 == differences[0] < differences[1] < differences[2]


def test_digits_rotate_counterclockwise_by_their_index():
    images = np.zeros((50, 21, 21), np.uint8)
    images[:, 9:12, 16:19] = 255  # a marker at an angle of 0 degrees
    task = datasets.make_rotating_digits(images, np.zeros(50), random_state=0)
    dy, dx = ((task.X_target * (axis - 10)).sum((1, 2)) for axis in np.indices((21, 21)))
    np.testing.assert_allclose(np.degrees(np.arctan2(-dy, dx)) % 360, task.index_target, atol=1)


def test_mnist_m_is_the_absolute_difference_from_a_patch():
    images = np.random.default_rng(0).integers(256, size=(3, 4, 4), dtype=np.uint8)
    blended = datasets.blend_with_photographs(images, [np.full((9, 9, 3), [0, 100, 255], np.uint8)])
    np.testing.assert_array_equal(blended, np.abs(images[..., None] - np.array([0, 100, 255])))


def test_source_degrees_must_be_below_max_degrees():
    with pytest.raises(ValueError, match="source_degrees=90 must be less than max_degrees=60"):
        datasets.make_rotating_digits(source_degrees=90, max_degrees=60)
