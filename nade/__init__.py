"""Neural autoregressive distribution estimation: exact scores, exact samples, natural gradient."""

from importlib import import_module
from types import ModuleType

from nade import meanfield, physics, plot
from nade._checks.report import check_samples
from nade._estimators.deep import DeepNADE
from nade._estimators.divergence import symmetric_kl
from nade._estimators.ensemble import NADEEnsemble
from nade._estimators.jobs.detector import NADEOutlierDetector
from nade._estimators.jobs.imputer import NADEImputer
from nade._estimators.jobs.predictors import NADEClassifier, NADERegressor
from nade._estimators.nade import NADE
from nade._inference.conditions import Between
from nade._io.file import load
from nade._solvers.adam import Adam
from nade._solvers.natural import NaturalGradient
from nade._utils.estimate import Estimate
from nade._utils.info import __version__, show_config

__all__ = [
    "NADE",
    "Adam",
    "Between",
    "DeepNADE",
    "Estimate",
    "NADEClassifier",
    "NADEEnsemble",
    "NADEImputer",
    "NADEOutlierDetector",
    "NADERegressor",
    "NaturalGradient",
    "__version__",
    "check_samples",
    "load",
    "meanfield",
    "physics",
    "plot",
    "show_config",
    "symmetric_kl",
]


def __getattr__(name: str) -> ModuleType:
    """``nade.dask`` is imported on first use, because Dask is optional."""
    if name == "dask":
        return import_module("nade.dask")
    raise AttributeError(f"module 'nade' has no attribute {name!r}")
