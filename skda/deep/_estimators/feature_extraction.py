"""Convert images to a table of pretrained features, which every method of skda accepts."""

from typing import Any

import numpy as np
import torch
from torch import nn

from skda._data.samples import Samples
from skda._data.tensors import read_tensors
from skda.deep._estimators.options import resolve_device
from skda.deep._loading.streaming import StreamingDataset
from skda.deep._loading.tensor_preprocessor import TensorPreprocessor
from skda.deep._networks.builder import Builder
from skda.deep._random_state import SeedStreams
from skda.nn import as_backbone


def extract_features(
    encoder: nn.Module, X: Any, *, device: str | torch.device = "auto", n_workers: int = 0
) -> np.ndarray:
    """Compute a pretrained network's features of images or other tensors.

    Parameters
    ----------
    encoder : torch.nn.Module
        A :class:`~skda.nn.Backbone`, or a model of ``transformers`` or ``timm``, which is wrapped
        in one. Any other module receives pixels scaled to [0, 1], and other values unscaled. It is
        not modified.
    X : array, list or Dataset
    device, n_workers
        As in the deep estimators.

    Returns
    -------
    ndarray of shape (n_samples, n_features)

    Examples
    --------
    >>> import numpy as np
    >>> from torch import nn
    >>> extract_features(nn.Flatten(), np.array([[[0, 255], [255, 0]]], np.uint8))
    array([[0., 1., 1., 0.]], dtype=float32)
    """
    inputs: list[Samples] = [read_tensors(X, "X")]
    encoder = as_backbone(encoder)
    device = resolve_device(device)
    preprocessor = TensorPreprocessor.fit(inputs, encoder, scale=False)
    build = Builder(SeedStreams(0, 1), device, preprocessor.width, shape=preprocessor.shape)
    dataset = StreamingDataset(inputs, preprocessor, device, build.frozen(encoder), n_workers)
    return np.concatenate([x.cpu().numpy() for x in dataset.iter_chunks()])
