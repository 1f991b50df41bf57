"""Requirements of MPS and of a second CUDA device, checked without that hardware."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from helpers import get_all_estimators, is_deep, make_shift, make_small_estimator
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from skda import AutoAdaptClassifier, DANNClassifier
from skda.deep._estimators.options import resolve_mixed_precision


class RejectFloat64(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        dtypes = {leaf.dtype for leaf in tree_leaves(result) if torch.is_tensor(leaf)}
        # That operation wraps a numpy array on the host, before its conversion.
        assert torch.float64 not in dtypes or function == torch.ops.aten.lift_fresh.default
        return result


# DeepJDOT's solver uses float64 on the host, and this check cannot distinguish host from device.
DEEP_CLASSES = [
    cls for cls in get_all_estimators() if is_deep(cls()) and "JDOT" not in cls.__name__
]


@pytest.mark.parametrize("cls", DEEP_CLASSES, ids=lambda cls: cls.__name__)
def test_no_float64_tensor_is_made_on_mps(cls, monkeypatch):
    shift = make_shift(model := make_small_estimator(cls, max_steps=4, device="cpu"))
    expected = shift.predict_outputs(model)
    monkeypatch.setattr(torch.Tensor, "is_mps", True)
    with RejectFloat64():
        np.testing.assert_allclose(shift.predict_outputs(model), expected, atol=1e-3)


def test_bfloat16_support_is_queried_on_the_selected_device(monkeypatch):
    current_indices = [0]

    @contextmanager
    def select_device(device):
        current_indices.append(device.index)
        yield
        current_indices.pop()

    monkeypatch.setattr(torch.cuda, "device", select_device)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: current_indices[-1] == 1)
    assert resolve_mixed_precision("auto", torch.device("cuda:1"))


@pytest.mark.parametrize(
    "candidates", [None, [make_small_estimator(DANNClassifier, device="cuda:99")]]
)
def test_unavailable_device_is_an_error_in_auto_adapt(candidates):
    model = AutoAdaptClassifier(candidates=candidates, device="auto" if candidates else "cuda:99")
    with pytest.raises(ValueError, match=r"^device='cuda:99' is not available"):
        make_shift(model).fit(model)
