"""Neural autoregressive distribution estimation: exact scores, exact samples, natural gradient."""

from nade import plot
from nade import physics
from nade._ensemble import NADEEnsemble
from nade._estimates import Estimate, symmetric_kl
from nade._estimator import NADE
from nade._info import __version__, show_config
from nade._solvers.adam import Adam
from nade._solvers.natural import NaturalGradient
from nade._storage import load

__all__ = [
    "NADE",
    "Adam",
    "Estimate",
    "NADEEnsemble",
    "NaturalGradient",
    "__version__",
    "load",
    "physics",
    "plot",
    "show_config",
    "symmetric_kl",
]
