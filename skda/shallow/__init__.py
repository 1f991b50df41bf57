"""The estimators that wrap any scikit-learn model, and their solvers as functions on arrays."""

from skda._numerics.importance_weights import effective_sample_size, temper
from skda._utils.exports import set_public_module
from skda.shallow._base import FitContext as FitContext
from skda.shallow._base import ShallowRegressor as ShallowRegressor
from skda.shallow._feature_mapping.base import Affine as Affine
from skda.shallow._feature_mapping.covariance import (
    CORALClassifier,
    CORALRegressor,
    LinearOTClassifier,
    LinearOTRegressor,
    coral_map,
    linear_ot_map,
)
from skda.shallow._feature_mapping.jdot import JDOTClassifier, JDOTRegressor, jdot_labels
from skda.shallow._feature_mapping.ot_mapping import (
    OTMappingClassifier,
    OTMappingRegressor,
    ot_mapped,
)
from skda.shallow._feature_mapping.subspace_alignment import (
    SubspaceAlignmentClassifier,
    SubspaceAlignmentRegressor,
    subspace_maps,
)
from skda.shallow._feature_mapping.tca import TCAClassifier, TCARegressor, tca_map
from skda.shallow._feature_mapping.tca import TransferComponents as TransferComponents
from skda.shallow._frozen import FrozenClassifierMixin as FrozenClassifierMixin
from skda.shallow._frozen import FrozenMixin as FrozenMixin
from skda.shallow._frozen import has_frozen_model as has_frozen_model
from skda.shallow._reweighting.class_priors import bbse_prior, calibrate, em_prior
from skda.shallow._reweighting.importance_weighted import (
    ImportanceWeightedClassifier,
    ImportanceWeightedRegressor,
    classifier_weights,
)
from skda.shallow._reweighting.kliep import KLIEPClassifier, KLIEPRegressor, kliep_weights
from skda.shallow._reweighting.kmm import KMMClassifier, KMMRegressor, kmm_weights
from skda.shallow._reweighting.label_shift import LabelShiftClassifier
from skda.shallow._reweighting.label_shift_shrinkage import ScoredSamples as ScoredSamples
from skda.shallow._reweighting.label_shift_shrinkage import (
    estimate_label_shift_shrinkage as estimate_label_shift_shrinkage,
)
from skda.shallow._reweighting.neighbor_weighted import (
    NeighborWeightedClassifier,
    NeighborWeightedRegressor,
    neighbor_weights,
)
from skda.shallow._reweighting.rulsif import RuLSIFClassifier, RuLSIFRegressor, rulsif_weights
from skda.shallow._self_training.classifier import SelfTrainingClassifier
from skda.shallow._source_only import UnadaptedClassifier as UnadaptedClassifier
from skda.shallow._source_only import UnadaptedRegressor as UnadaptedRegressor
from skda.shallow._supervised.feature_augmentation import (
    FeatureAugmentationClassifier,
    FeatureAugmentationRegressor,
    augment,
)
from skda.shallow._supervised.residual_correction import (
    ResidualCorrectionClassifier,
    ResidualCorrectionRegressor,
)
from skda.shallow._supervised.tradaboost import (
    TrAdaBoostClassifier,
    TrAdaBoostRegressor,
    tradaboost_step,
)

__all__ = [
    "CORALClassifier",
    "CORALRegressor",
    "FeatureAugmentationClassifier",
    "FeatureAugmentationRegressor",
    "ImportanceWeightedClassifier",
    "ImportanceWeightedRegressor",
    "JDOTClassifier",
    "JDOTRegressor",
    "KLIEPClassifier",
    "KLIEPRegressor",
    "KMMClassifier",
    "KMMRegressor",
    "LabelShiftClassifier",
    "LinearOTClassifier",
    "LinearOTRegressor",
    "NeighborWeightedClassifier",
    "NeighborWeightedRegressor",
    "OTMappingClassifier",
    "OTMappingRegressor",
    "ResidualCorrectionClassifier",
    "ResidualCorrectionRegressor",
    "RuLSIFClassifier",
    "RuLSIFRegressor",
    "SelfTrainingClassifier",
    "SubspaceAlignmentClassifier",
    "SubspaceAlignmentRegressor",
    "TCAClassifier",
    "TCARegressor",
    "TrAdaBoostClassifier",
    "TrAdaBoostRegressor",
    "augment",
    "bbse_prior",
    "calibrate",
    "classifier_weights",
    "coral_map",
    "effective_sample_size",
    "em_prior",
    "jdot_labels",
    "kliep_weights",
    "kmm_weights",
    "linear_ot_map",
    "neighbor_weights",
    "ot_mapped",
    "rulsif_weights",
    "subspace_maps",
    "tca_map",
    "temper",
    "tradaboost_step",
]

set_public_module(__name__)
