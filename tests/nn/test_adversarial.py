import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import log_loss

from skda.nn import domain_loss, overlap_weights


@given(st.integers(0, 999), st.integers(1, 20))
def test_domain_loss_is_weighted_log_loss(seed, batch_size):
    rng = np.random.default_rng(seed)
    logits = 3 * rng.normal(size=(2, 2 * batch_size))
    weights = rng.random((2, 2 * batch_size))
    is_source = np.arange(2 * batch_size) < batch_size
    margins = torch.tensor(np.where(is_source, logits, -logits))
    for network in range(2):
        unweighted = log_loss(is_source, expit(logits[network]))
        weighted = log_loss(is_source, expit(logits[network]), sample_weight=weights[network])
        assert domain_loss(margins)[network].item() == pytest.approx(unweighted)
        actual = domain_loss(margins, torch.tensor(weights))[network].item()
        assert actual == pytest.approx(weighted * weights[network].mean())


def test_overlap_weights_equalize_label_distributions():
    source, target = torch.tensor([0.7, 0.2, 0.1]), torch.tensor([0.1, 0.3, 0.6])
    optimal_logits = (source / target).log().repeat(2).requires_grad_()
    weights = overlap_weights(optimal_logits * torch.tensor([1, 1, 1, -1, -1, -1]))
    torch.testing.assert_close(weights[:3] * source, weights[3:] * target)
    torch.testing.assert_close(weights[:3], 2 * target / (source + target))
    assert not weights.requires_grad
