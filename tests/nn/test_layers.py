import numpy as np
import pytest
import torch

from skda.nn import (
    MLP,
    Dropout,
    PiecewiseLinearEncoding,
    adaptation_ramp,
    cosine_decay,
    inverse_decay,
    reverse_gradient,
)


def test_gradient_reversal_is_the_identity_with_a_scaled_negative_gradient():
    x = torch.randn(3, 5, generator=torch.Generator().manual_seed(0), requires_grad=True)
    strength = torch.tensor([[0.0], [0.3], [7.0]])
    y = reverse_gradient(x, strength)
    y.square().sum().backward()
    assert y.equal(x)
    torch.testing.assert_close(x.grad, -strength * 2 * x)


def test_mlp_computes_each_network_on_its_own_batch():
    mlp = MLP((3, 7, 2), seeds=(4, 5))
    x = np.random.default_rng(0).normal(size=(2, 6, 3))
    weight_1, bias_1, weight_2, bias_2 = (tensor.detach().numpy() for tensor in mlp.parameters())
    expected = np.maximum(x @ weight_1 + bias_1, 0) @ weight_2 + bias_2
    np.testing.assert_allclose(mlp(torch.tensor(x).float()).detach(), expected, atol=1e-6)
    assert MLP((3, 7, 2), seeds=(5,)).layers[1].weight[0].equal(mlp.layers[1].weight[1])


def test_dropout_preserves_the_mean_and_is_the_identity_in_eval_mode():
    dropout = Dropout(0.3, seed=0)
    x = torch.ones(1, 300, 300)
    dropped = dropout(x)
    assert (dropped == 0).float().mean().item() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)
    assert not dropout(x).equal(dropped)
    assert dropout.eval()(x).equal(x)


def test_schedules():
    ramp = [adaptation_ramp(progress) for progress in (0, 0.1, 0.5, 1)]
    assert ramp == pytest.approx([0, 0.46212, 0.98661, 0.99991], abs=1e-5)
    assert inverse_decay(1) == pytest.approx(0.16556, abs=1e-5)
    assert [cosine_decay(progress) for progress in (0, 0.5, 1)] == pytest.approx([1, 0.5, 0])


@pytest.mark.parametrize("onednn", [False, torch.backends.mkldnn.is_available()])
@pytest.mark.parametrize("seeds", [(0,), tuple(range(8))])
def test_matmul_fast_paths_match_float64_gradients(seeds, onednn, monkeypatch):
    monkeypatch.setattr("skda.nn._matmul._PREFERS_ONEDNN", onednn)
    mlp = MLP((600, 128, 2), seeds)
    batch = torch.randn(len(seeds), 130, 600, generator=torch.Generator().manual_seed(0))

    def compute_gradients(x):
        y = mlp(x.requires_grad_())
        first = torch.autograd.grad(y.square().sum(), [x, *mlp.parameters()], retain_graph=True)
        (input_gradient,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
        second = torch.autograd.grad(input_gradient.square().sum(), [*mlp.parameters()])
        return [values.float() for values in (y, *first, *second)]

    actual = compute_gradients(batch)
    expected = compute_gradients(batch.double())
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=1e-3)


def test_piecewise_linear_encoding_interpolates_within_each_bin():
    encoding = PiecewiseLinearEncoding({1: [0.0, 1.0, 1.0, 5.0]}, network_count=2)
    x = torch.tensor([[9.0, -1.0], [9.0, 0.25], [9.0, 2.0], [9.0, 7.0]])
    encoded = encoding(x.expand(2, -1, -1))
    expected = torch.tensor([[-1, 0, -1], [-0.5, 0, -1], [1, 0, -0.5], [1, 0, 1]])
    torch.testing.assert_close(encoded[0], expected)
    assert not encoded[1].any()


def test_bin_weights_start_at_zero_and_get_a_gradient():
    x = torch.randn(1, 20, 2, generator=torch.Generator().manual_seed(0))
    binned = MLP((2, 4, 1), bin_edges={0: [-1.0, 0.0, 1.0]})
    torch.testing.assert_close(binned(x), MLP((2, 4, 1))(x))
    binned(x).sum().backward()
    assert binned.layers[0].weight.grad[:, 2:].abs().sum() > 0
