"""Mean-field inference by natural gradient: an RBM made autoregressive, and a Bayesian mixture."""

from nade.meanfield._estimator import BernoulliMixture
from nade.meanfield._rbm import AutoregressiveRBM

__all__ = ["AutoregressiveRBM", "BernoulliMixture"]
