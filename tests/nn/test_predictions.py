"""The losses on predictions, compared with an independent implementation."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import special, stats

from skda import nn

LOGITS = arrays(float, (8, 3), elements=st.floats(-9, 9))


@given(LOGITS)
def test_entropy_and_certainty(logits):
    entropies = stats.entropy(special.softmax(logits, 1), axis=1)
    assert_allclose(nn.entropy(torch.tensor(logits)), entropies, atol=1e-9)
    weights = 1 + np.exp(-entropies)
    assert_allclose(nn.certainty_weights(torch.tensor(logits)), weights / weights.mean())


@given(LOGITS)
def test_class_confusion(logits):
    probabilities = special.softmax(logits / 2.5, 1)
    weights = 1 + np.exp(-stats.entropy(probabilities, axis=1))
    confusion = probabilities.T @ np.diag(weights) @ probabilities
    expected = 1 - np.trace(confusion / confusion.sum(1, keepdims=True)) / 3
    assert_allclose(nn.class_confusion(torch.tensor(logits)), expected, atol=1e-7)


@given(LOGITS, LOGITS)
def test_nuclear_norm_discrepancy(source, target):
    source, target = special.softmax(source, 1), special.softmax(target, 1)
    expected = (np.linalg.norm(source, "nuc") - np.linalg.norm(target, "nuc")) / 8
    actual = nn.nuclear_norm_discrepancy(torch.tensor(source), torch.tensor(target))
    assert_allclose(actual, expected, atol=1e-7)


@given(LOGITS, arrays(np.int64, 8, elements=st.integers(0, 2)))
def test_disparities(logits, labels):
    p = special.softmax(logits, 1)[range(8), labels]
    actual = nn.disparities(torch.tensor(logits), torch.tensor(labels))
    assert_allclose(actual, [-np.log(p), -np.log1p(-p)], atol=1e-6)


def test_head_discrepancy_of_disjoint_predictions():
    assert nn.head_discrepancy(torch.eye(4), torch.eye(4).roll(1, 0)) == 2 / 4


@pytest.mark.parametrize(
    "loss",
    [
        nn.entropy,
        nn.class_confusion,
        lambda logits: nn.disparities(logits, logits.argmax(-1))[1],
        lambda logits: nn.nuclear_norm_discrepancy(*logits.softmax(-1).chunk(2)),
    ],
)
def test_saturated_predictions_of_one_class_have_finite_gradients(loss):
    logits = torch.tensor([[1e4, 0, -1e4]] * 6, requires_grad=True)
    loss(logits).sum().backward()
    assert logits.grad.isfinite().all()


def test_multilinear_maps_multiply_inner_products():
    generator = torch.Generator().manual_seed(0)
    features = torch.rand(1, 5, 6, generator=generator)
    probabilities = torch.rand(1, 5, 3, generator=generator)
    expected = (features @ features.mT) * (probabilities @ probabilities.mT)
    random_map = nn.RandomMultilinearMap(6, 3, 200_000)
    for apply_map, rtol in ((nn.multilinear_map, 1e-5), (random_map, 0.05)):
        mapped = apply_map(features, probabilities.requires_grad_())
        assert not mapped.requires_grad
        assert_allclose(mapped @ mapped.mT, expected, rtol=rtol)


def test_cosine_head():
    head = nn.CosineHead((6, 3))
    features = torch.arange(12.0).view(1, 2, 6)
    expected = torch.nn.functional.normalize(features, dim=-1) @ head.weight / 0.05
    torch.testing.assert_close(head(7 * features), expected)
