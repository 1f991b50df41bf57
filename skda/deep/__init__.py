"""The deep estimators, and the building blocks of a custom method."""

from skda._utils.exports import set_public_module
from skda._utils.parameters import estimator
from skda.deep._estimators.adaptation_mixins import Adaptive, Aligning, WithCritic
from skda.deep._estimators.base import BaseDeep, DeepClassifier, DeepRegressor
from skda.deep._estimators.feature_extraction import extract_features
from skda.deep._estimators.options import resolve_device as resolve_device
from skda.deep._loading.batch import Batch
from skda.deep._loading.tensor_preprocessor import TensorPreprocessor as TensorPreprocessor
from skda.deep._methods.adabn import AdaBNClassifier, AdaBNRegressor
from skda.deep._methods.adda import ADDAClassifier, ADDARegressor
from skda.deep._methods.cdan import CDANClassifier
from skda.deep._methods.cida import CIDAClassifier, CIDARegressor, PCIDAClassifier, PCIDARegressor
from skda.deep._methods.cmd import CMDClassifier, CMDRegressor
from skda.deep._methods.daln import DALNClassifier
from skda.deep._methods.dan import DANClassifier, DANRegressor
from skda.deep._methods.dann import DANNClassifier, DANNRegressor
from skda.deep._methods.deep_coral import DeepCORALClassifier, DeepCORALRegressor
from skda.deep._methods.deep_jdot import DeepJDOTClassifier, DeepJDOTRegressor
from skda.deep._methods.dlid import DLIDClassifier, DLIDRegressor
from skda.deep._methods.jan import JANClassifier, JANRegressor
from skda.deep._methods.m3sda import M3SDAClassifier, M3SDARegressor
from skda.deep._methods.mcc import MCCClassifier
from skda.deep._methods.mcd import MCDClassifier, MCDRegressor
from skda.deep._methods.mdd import MDDClassifier, MDDRegressor
from skda.deep._methods.mme import MMEClassifier
from skda.deep._methods.source_only import SourceOnlyClassifier, SourceOnlyRegressor
from skda.deep._methods.wdgrl import WDGRLClassifier, WDGRLRegressor
from skda.deep._networks.builder import Builder
from skda.deep._networks.encoders import BackboneEnsemble as BackboneEnsemble
from skda.deep._networks.encoders import SequentialEncoder as SequentialEncoder
from skda.deep._networks.encoders import accepts_index as accepts_index
from skda.deep._networks.network import Network
from skda.deep._random_state import SeedStreams as SeedStreams
from skda.deep._random_state import fork_torch_rng as fork_torch_rng
from skda.deep._training.alignment import Alignment, Discrepancy
from skda.deep._training.criterion import Criterion, Pass, Update

__all__ = [
    "ADDAClassifier",
    "ADDARegressor",
    "AdaBNClassifier",
    "AdaBNRegressor",
    "Adaptive",
    "Aligning",
    "Alignment",
    "BaseDeep",
    "Batch",
    "Builder",
    "CDANClassifier",
    "CIDAClassifier",
    "CIDARegressor",
    "CMDClassifier",
    "CMDRegressor",
    "Criterion",
    "DALNClassifier",
    "DANClassifier",
    "DANNClassifier",
    "DANNRegressor",
    "DANRegressor",
    "DLIDClassifier",
    "DLIDRegressor",
    "DeepCORALClassifier",
    "DeepCORALRegressor",
    "DeepClassifier",
    "DeepJDOTClassifier",
    "DeepJDOTRegressor",
    "DeepRegressor",
    "Discrepancy",
    "JANClassifier",
    "JANRegressor",
    "M3SDAClassifier",
    "M3SDARegressor",
    "MCCClassifier",
    "MCDClassifier",
    "MCDRegressor",
    "MDDClassifier",
    "MDDRegressor",
    "MMEClassifier",
    "Network",
    "PCIDAClassifier",
    "PCIDARegressor",
    "Pass",
    "SourceOnlyClassifier",
    "SourceOnlyRegressor",
    "Update",
    "WDGRLClassifier",
    "WDGRLRegressor",
    "WithCritic",
    "estimator",
    "extract_features",
]

set_public_module(__name__)
