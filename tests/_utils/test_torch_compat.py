import subprocess
import sys

import pytest
import torch

from skda._utils.torch_compat import FusedAdamW


@pytest.mark.parametrize(
    "to_layout",
    [
        torch.clone,
        lambda w: w.mT.contiguous().mT,
        lambda w: w.to(memory_format=torch.channels_last),
    ],
)
def test_steps_match_torch_in_every_memory_layout(to_layout):
    initial, optimum = torch.randn(2, 3, 5, 4, 7, generator=torch.Generator().manual_seed(0))
    weights = []
    for optimizer_class, values in ((FusedAdamW, to_layout(initial)), (torch.optim.AdamW, initial)):
        weights.append(torch.nn.Parameter(values.clone()))
        optimizer = optimizer_class(weights[-1:], lr=0.1, betas=(0.5, 0.9), weight_decay=0.3)
        for _ in range(5):
            optimizer.zero_grad()
            (weights[-1] - optimum).square().sum().backward()
            optimizer.step()
    torch.testing.assert_close(*weights)


def test_step_evaluates_the_closure_and_returns_its_loss():
    weight = torch.nn.Parameter(torch.ones(()))

    def compute_loss():
        loss = 3 * weight
        loss.backward()
        return loss.item()

    assert FusedAdamW([weight], lr=0.1, weight_decay=0).step(compute_loss) == 3
    assert weight.item() == pytest.approx(0.9)


def test_fit_does_not_load_the_compiler():
    program = (
        "import sys, skda\n"
        "X = [[row] for row in range(20)]\n"
        "skda.DANNClassifier(max_steps=3, device='cpu').fit(X, [0, 1] * 10, X_target=X)\n"
        "assert 'torch._dynamo' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
