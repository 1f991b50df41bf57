"""Layers, losses and schedules for torch, usable without an estimator.

Losses keep any leading axes, such as the network axis of an ensemble.
"""

from skda._utils.exports import set_public_module
from skda.nn._adversarial import domain_loss, gaussian_index_loss, index_loss, overlap_weights
from skda.nn._backbone import Backbone
from skda.nn._backbone import as_backbone as as_backbone
from skda.nn._conditioning import RandomMultilinearMap, multilinear_map
from skda.nn._convolutional import CNN, IndexedRotation, rotate
from skda.nn._convolutional import Magnitude as Magnitude
from skda.nn._embedding import CategoryEmbedding as CategoryEmbedding
from skda.nn._embedding import PiecewiseLinearEncoding as PiecewiseLinearEncoding
from skda.nn._kernels import Estimate as Estimate
from skda.nn._kernels import joint_mmd, mmd
from skda.nn._layers import MLP, Concatenated, CosineHead, Dropout, SideBySide, reverse_gradient
from skda.nn._layers import Linear as Linear
from skda.nn._moments import central_moment_discrepancy, coral_distance, moment_distance
from skda.nn._predictions import (
    certainty_weights,
    class_confusion,
    disparities,
    entropy,
    head_discrepancy,
    nuclear_norm_discrepancy,
)
from skda.nn._schedules import adaptation_ramp, constant, cosine_decay, inverse_decay
from skda.nn._transport import gradient_penalty, transport_cost, wasserstein_estimate
from skda.nn._weighting import normalize_weights as normalize_weights

__all__ = [
    "CNN",
    "MLP",
    "Backbone",
    "Concatenated",
    "CosineHead",
    "Dropout",
    "IndexedRotation",
    "RandomMultilinearMap",
    "SideBySide",
    "adaptation_ramp",
    "central_moment_discrepancy",
    "certainty_weights",
    "class_confusion",
    "constant",
    "coral_distance",
    "cosine_decay",
    "disparities",
    "domain_loss",
    "entropy",
    "gaussian_index_loss",
    "gradient_penalty",
    "head_discrepancy",
    "index_loss",
    "inverse_decay",
    "joint_mmd",
    "mmd",
    "moment_distance",
    "multilinear_map",
    "nuclear_norm_discrepancy",
    "overlap_weights",
    "reverse_gradient",
    "rotate",
    "transport_cost",
    "wasserstein_estimate",
]

set_public_module(__name__)
