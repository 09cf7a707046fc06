"""All that solvers, training, inference, Dask and physics know of a network."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self, TypeVar, runtime_checkable

import numpy as np

from nade._core.heads import Role
from nade._networks.heads import Head, Variables
from nade._utils.arrays import Array, Doubles, Indices, Mask, Reals, Rows
from nade._utils.threads import Workers


class Evidence(NamedTuple):
    """Partly known rows, to condition on"""

    rows: Array
    roles: Array  # the Role of each variable, as uint8
    limits: Doubles | None = None  # (rows, variables, 2): the range of a PRESENT number
    # KNOWN variables that the question takes for granted. A network may leave them out of the
    # weights.
    given: Mask | None = None
    alike: bool = False  # whether all rows draw the same random numbers, wherever they stand

    def take(self, which: slice | Indices) -> "Evidence":
        limits = None if self.limits is None else self.limits[which]
        given = None if self.given is None else self.given[which]
        return Evidence(self.rows[which], self.roles[which], limits, given, self.alike)


def drawn_too_early(roles: Array, order: Indices) -> Mask:
    """The drawn variables that come before one with a condition, in a fixed order. Their draws
    change the probability of that condition, so the row needs importance weights."""
    imposed = roles[:, order[::-1]] != Role.FREE
    n_later = (np.cumsum(imposed, axis=1) - imposed)[:, np.argsort(order[::-1])]
    found: Mask = (n_later > 0) & (roles != Role.KNOWN)
    return found


class Network(Protocol):
    """A normalised distribution over rows of variables. Immutable."""

    @property
    def heads(self) -> Mapping[int, Head]:
        """The head of each variable that is not a bit"""

    @property
    def order(self) -> Indices:
        """The variables, in an order in which it draws them"""

    @property
    def chunk_rows(self) -> int:
        """How many rows it scores in a few milliseconds"""

    def score(self, rows: Rows, workers: Workers = ...) -> Doubles: ...

    def score_variables(self, rows: Array, skipped: Mask | None = None) -> Doubles:
        """A term for each variable, summing to the row's score. A skipped variable is seen by the
        others, but has a term of 0."""

    def sample(self, n_rows: int, seed: int, workers: Workers = ...) -> Array: ...

    def complete(self, evidence: Evidence, seed: int, workers: Workers) -> Doubles:
        """Draw, in place, the variables that are not KNOWN. Returns each row's log weight, whose
        exponential has the probability of the evidence as its mean."""

    def confounders(self, evidence: Evidence) -> Mask:
        """The variables whose draws move a row's weight. A row with none is conditioned exactly."""

    def guess(self, evidence: Evidence, wanted: Mask, workers: Workers) -> Mask:
        """Fill, in place, those of the wanted variables whose likeliest label or mean it knows
        without drawing. Returns which."""


class Shrinkage(NamedTuple):
    """The regularisation of K-FAC's factors. The defaults suit a finite table, where whitening in
    full learns faster at first but fits noise."""

    # Each matrix of correlations R is replaced by (R + shrinkage I) / (1 + shrinkage).
    inputs: float = 4.0
    hidden: float = 1.2
    direct: float = 0.4
    # The damping of direct connections over the rest's. They have the most weights for what they
    # explain, and overfit first.
    direct_damping: float = 3.0
    # The most that a full step may ask of one weight. More means that the few rows which set the
    # weight's curvature do not include those which set its gradient.
    longest: float = 3.0
    # Whether a weight's L1 penalty grows as the root of its curvature
    standardised: bool = True


@dataclass(frozen=True)
class Moments:
    """What a preconditioner is built from. Every array is a mass-weighted sum over rows, so the
    moments of parts of a batch add up, and those of successive batches can be averaged."""

    curvature: Reals  # E[-d^2 log p / dz^2] for each output z, so never negative
    factors: Sequence[Reals]  # second moments, in a layout that only the network knows

    @property
    def arrays(self) -> tuple[Reals, ...]:
        return self.curvature, *self.factors

    @classmethod
    def of(cls, arrays: Iterable[Reals]) -> Self:
        """The inverse of ``arrays``"""
        curvature, *factors = arrays
        return cls(curvature, factors)


class Preconditioner(Protocol):
    def __call__(self, gradient: Reals, workers: Workers, longest: float) -> Reals:
        """The direction, in which no weight moves by more than ``longest``"""

    def roots(self) -> Reals:
        """The root of the damped Fisher diagonal, for each parameter under the penalty"""


class Centring(Protocol):
    """A change of coordinates for a solver that has no curvature. Both work in place."""

    def of_gradient(self, gradient: Reals) -> None: ...

    def of_step(self, step: Reals) -> None: ...


class Differentiable(Protocol):
    """All that a solver asks of a network. A ``seed`` fixes whatever a training pass draws, such
    as masks."""

    @property
    def theta(self) -> Reals:
        """The flat parameters, read-only"""

    @property
    def penalty_groups(self) -> Sequence[tuple[slice, float]]:
        """The parameters under the L1 penalty, each group with its multiple of the strength"""

    def with_parameters(self, theta: Reals) -> Self:
        """The same network with other parameters. Takes ownership of theta."""

    def gradient(self, rows: Rows, weights: Doubles, seed: int | None, workers: Workers) -> Reals:
        """The gradient of sum(weights * log p(rows)). Without a seed it is exact, and in float64.
        With one it is for training: in theta's dtype, and with a bound on any outlier's pull."""

    def divergences(self, other: Self, rows: Array, seed: int, workers: Workers) -> Doubles:
        """The symmetric KL divergence from the other's conditionals, summed along each row"""

    def moments(self, rows: Array, mass: Doubles, seed: int, workers: Workers) -> Moments: ...

    def preconditioner(
        self, moments: Moments, damping: float, shrinkage: Shrinkage, workers: Workers
    ) -> Preconditioner:
        """An approximation of (F + damping I)^-1. May raise LinAlgError."""

    def centring(self) -> Centring | None: ...


AnyNetwork = TypeVar("AnyNetwork", bound=Differentiable)


class Trainable(Network, Differentiable, Protocol):
    """A network that an estimator can fit, and then ask questions"""

    def validation_proxy(self) -> Network:
        """Itself or, if it is slow to score, a part of it that shows how training goes"""


@runtime_checkable
class HasRowGradients(Protocol):
    """What ``curvature="sample"`` needs too"""

    def row_gradients(self, rows: Array, workers: Workers) -> Reals:
        """(rows, parameters): the gradient of each row's log p"""


@runtime_checkable
class HasFisherProduct(Protocol):
    """What ``curvature="cg"`` needs too"""

    def fisher_product(
        self, vector: Reals, rows: Rows, weights: Doubles, seed: int, workers: Workers
    ) -> Doubles:
        """sum_n weights[n] F(rows[n]) vector"""


class Probe(NamedTuple):
    """A variable whose slope is wanted, and how to difference a function of it"""

    variable: int
    step: float
    low: float  # a difference does not cross these
    high: float
    readers: list[int]  # the variables whose heads read it, itself among them


@runtime_checkable
class HasValueGradient(Protocol):
    def value_gradient(self, rows: Array, probes: list[Probe]) -> Doubles:
        """Like the rows: d log p / dx, or 0 where that is not wanted. It needs float64 weights."""


def members_of(network: Network) -> Sequence[Network]:
    """Of an equal mixture. Any other network has none."""
    return getattr(network, "members", ())


class Architecture(Protocol):
    """Builds networks of the shape that an estimator's options ask for"""

    def check_width(self, n_columns: int) -> None:
        """Refuses at once a table on which even the least such network would be too large."""

    def start(
        self, variables: Variables, preview: Array, n_rows: float, rng: np.random.Generator
    ) -> Trainable:
        """The starting weights of a model that is to see about ``n_rows`` like the ``preview``"""

    def regrow(
        self,
        network: Trainable,
        variables: Variables,
        kept: Mapping[int, int],
        preview: Array,
        rng: np.random.Generator,
    ) -> Trainable:
        """A start for other variables, which inherits the weights of those that ``kept`` maps to
        the network's own"""

    def changed(self, network: Trainable) -> list[str]:
        """The options that this network was not built with"""
