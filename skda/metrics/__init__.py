"""Distances between domains, and scorers that need no target labels."""

from skda._numerics.two_sample import MMDResult
from skda._utils.exports import set_public_module
from skda.metrics._distances import domain_auc, mmd_test, proxy_a_distance, sliced_wasserstein
from skda.metrics._scorers import TargetScorer as TargetScorer
from skda.metrics._scorers import get_target_scorer_names, make_target_scorer

__all__ = [
    "MMDResult",
    "domain_auc",
    "get_target_scorer_names",
    "make_target_scorer",
    "mmd_test",
    "proxy_a_distance",
    "sliced_wasserstein",
]

set_public_module(__name__)
