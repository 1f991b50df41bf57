"""Evaluation on labelled target samples, on held-out domains and forward in time."""

from skda._utils.exports import set_public_module
from skda.model_selection._domains import forward_in_time, leave_one_domain_out
from skda.model_selection._target_labels import TargetSearchCV, cross_validate_target

__all__ = ["TargetSearchCV", "cross_validate_target", "forward_in_time", "leave_one_domain_out"]

set_public_module(__name__)
