"""Domain adaptation as scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skda import metrics, model_selection
from skda._core.migrations import register_old_modules
from skda.auto import AutoAdaptClassifier, AutoAdaptRegressor
from skda.diagnosis import diagnose
from skda.exceptions import NoAdaptationWarning
from skda.pipeline import Pipeline, make_pipeline
from skda.shallow import (
    CORALClassifier,
    CORALRegressor,
    FeatureAugmentationClassifier,
    FeatureAugmentationRegressor,
    ImportanceWeightedClassifier,
    ImportanceWeightedRegressor,
    JDOTClassifier,
    JDOTRegressor,
    KLIEPClassifier,
    KLIEPRegressor,
    KMMClassifier,
    KMMRegressor,
    LabelShiftClassifier,
    LinearOTClassifier,
    LinearOTRegressor,
    NeighborWeightedClassifier,
    NeighborWeightedRegressor,
    OTMappingClassifier,
    OTMappingRegressor,
    ResidualCorrectionClassifier,
    ResidualCorrectionRegressor,
    RuLSIFClassifier,
    RuLSIFRegressor,
    SelfTrainingClassifier,
    SubspaceAlignmentClassifier,
    SubspaceAlignmentRegressor,
    TCAClassifier,
    TCARegressor,
    TrAdaBoostClassifier,
    TrAdaBoostRegressor,
)
from skda.uncertainty import (
    ConformalClassifier,
    ConformalRegressor,
    estimate_performance,
    select_samples,
)

if TYPE_CHECKING:
    from skda import datasets as datasets
    from skda import deep as deep
    from skda import experiments as experiments
    from skda import nn as nn
    from skda import plot as plot
    from skda.deep import (
        AdaBNClassifier,
        AdaBNRegressor,
        ADDAClassifier,
        ADDARegressor,
        CDANClassifier,
        CIDAClassifier,
        CIDARegressor,
        CMDClassifier,
        CMDRegressor,
        DALNClassifier,
        DANClassifier,
        DANNClassifier,
        DANNRegressor,
        DANRegressor,
        DeepCORALClassifier,
        DeepCORALRegressor,
        DeepJDOTClassifier,
        DeepJDOTRegressor,
        DLIDClassifier,
        DLIDRegressor,
        JANClassifier,
        JANRegressor,
        M3SDAClassifier,
        M3SDARegressor,
        MCCClassifier,
        MCDClassifier,
        MCDRegressor,
        MDDClassifier,
        MDDRegressor,
        MMEClassifier,
        PCIDAClassifier,
        PCIDARegressor,
        SourceOnlyClassifier,
        SourceOnlyRegressor,
        WDGRLClassifier,
        WDGRLRegressor,
    )

__version__ = "0.1.0"

__all__ = [
    "ADDAClassifier",
    "ADDARegressor",
    "AdaBNClassifier",
    "AdaBNRegressor",
    "AutoAdaptClassifier",
    "AutoAdaptRegressor",
    "CDANClassifier",
    "CIDAClassifier",
    "CIDARegressor",
    "CMDClassifier",
    "CMDRegressor",
    "CORALClassifier",
    "CORALRegressor",
    "ConformalClassifier",
    "ConformalRegressor",
    "DALNClassifier",
    "DANClassifier",
    "DANNClassifier",
    "DANNRegressor",
    "DANRegressor",
    "DLIDClassifier",
    "DLIDRegressor",
    "DeepCORALClassifier",
    "DeepCORALRegressor",
    "DeepJDOTClassifier",
    "DeepJDOTRegressor",
    "FeatureAugmentationClassifier",
    "FeatureAugmentationRegressor",
    "ImportanceWeightedClassifier",
    "ImportanceWeightedRegressor",
    "JANClassifier",
    "JANRegressor",
    "JDOTClassifier",
    "JDOTRegressor",
    "KLIEPClassifier",
    "KLIEPRegressor",
    "KMMClassifier",
    "KMMRegressor",
    "LabelShiftClassifier",
    "LinearOTClassifier",
    "LinearOTRegressor",
    "M3SDAClassifier",
    "M3SDARegressor",
    "MCCClassifier",
    "MCDClassifier",
    "MCDRegressor",
    "MDDClassifier",
    "MDDRegressor",
    "MMEClassifier",
    "NeighborWeightedClassifier",
    "NeighborWeightedRegressor",
    "NoAdaptationWarning",
    "OTMappingClassifier",
    "OTMappingRegressor",
    "PCIDAClassifier",
    "PCIDARegressor",
    "Pipeline",
    "ResidualCorrectionClassifier",
    "ResidualCorrectionRegressor",
    "RuLSIFClassifier",
    "RuLSIFRegressor",
    "SelfTrainingClassifier",
    "SourceOnlyClassifier",
    "SourceOnlyRegressor",
    "SubspaceAlignmentClassifier",
    "SubspaceAlignmentRegressor",
    "TCAClassifier",
    "TCARegressor",
    "TrAdaBoostClassifier",
    "TrAdaBoostRegressor",
    "WDGRLClassifier",
    "WDGRLRegressor",
    "diagnose",
    "estimate_performance",
    "make_pipeline",
    "metrics",
    "model_selection",
    "select_samples",
]

register_old_modules()


def _import_lazily(name: str) -> Any:
    """Defer the subpackages that load torch or require an optional dependency."""
    if name in ("datasets", "deep", "experiments", "nn", "plot"):
        return import_module(f"skda.{name}")
    if name in __all__:
        return getattr(import_module("skda.deep"), name)
    raise AttributeError(f"module 'skda' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # a type checker would accept any misspelled name
    __getattr__ = _import_lazily
