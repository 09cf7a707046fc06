"""An RBM as a product of mean-field conditionals."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.neural_network import BernoulliRBM
from sklearn.utils.validation import check_is_fitted

from nade._columns.schema import Columns, EncodedRows
from nade._core.meanfield import first_logits
from nade._estimators.base import Density
from nade._estimators.nade import NADE
from nade._utils.arrays import Array, Doubles
from nade._utils.cached import cached_property
from nade._utils.options import check_count, check_number, generator
from nade._utils.registry import stored
from nade._utils.threads import Workers, chunk_slices
from nade.meanfield._ascent import check_step_size

# Cells in the rows, or in their hidden biases, that pass through the columns together
CHUNK_CELLS = 2**19
# Multiply-adds in one task: enough for a block of rows, and brief enough for Ctrl-C.
TASK_COST = 2**29
MOST_TASK_ROWS = 512
# A field adds up one weight for each unit, and must stay finite.
LARGEST_WEIGHT = 1e150


@stored("meanfield.AutoregressiveRBM")
@dataclass(frozen=True, eq=False)
class AutoregressiveRBM(Density):
    """A normalised model with exact scores and direct samples, made from an RBM.

    The RBM has the energy -b.v - c.h - h.W v. Each of its conditionals p(v_i | earlier columns) is
    replaced by a mean-field approximation. Scores and samples are exact for the product of those,
    which is near the RBM only as far as mean field is accurate.

    The model is immutable: ``dataclasses.replace`` gives one with other options.

    Parameters
    ----------
    W : array of shape (n_hidden, n_columns)
        The RBM's couplings.
    b : array of shape (n_columns,)
        The visible biases.
    c : array of shape (n_hidden,)
        The hidden biases.
    n_rounds : int, default=10
        The most updates of both layers for one conditional. One round is the tied NADE.
    tol : float, default=0
        A row's conditional stops after a round in which no entry of its natural gradient
        E_q[eta] - lambda, a difference of logits, was larger than this.
    step_size : float in (0, 1], default=1
        The share of that natural gradient taken in each round after the first. 1 is the plain
        mean-field update.
    binarize : float, optional
        Reads every value above it as 1 and every other as 0.
    n_jobs : int, optional
        Threads for each call. None is 1, and -1 is all cores. Results do not depend on it.

    See Also
    --------
    nade.NADE : One round of this, with weights that are trained on its own likelihood.
    sklearn.neural_network.BernoulliRBM : Trains the weights that ``from_rbm`` takes.

    References
    ----------
    Larochelle and Murray, "The neural autoregressive distribution estimator", AISTATS 2011.

    Examples
    --------
    >>> import numpy as np
    >>> from nade.meanfield import AutoregressiveRBM
    >>> model = AutoregressiveRBM(W=[[2.0, 2.0]], b=[-1.0, -1.0], c=[-2.0])
    >>> print(np.exp(model.score_samples([[0, 0], [0, 1], [1, 0], [1, 1]])).sum().round(6))
    1.0
    """

    W: Doubles = field(repr=False)
    b: Doubles = field(repr=False)
    c: Doubles = field(repr=False)
    n_rounds: int = 10
    _: KW_ONLY
    tol: float = 0.0
    step_size: float = 1.0
    binarize: float | None = None
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        check_count("n_rounds", self.n_rounds)
        check_number("tol", self.tol, least=0)
        check_step_size(self.step_size)
        checked = self.to_nade().to_weights()
        for name in "Wbc":
            # W is kept column by column, as the forward pass reads it.
            array = np.array(checked[name], np.float64, order="F")
            if not array.size:
                raise ValueError("An RBM needs a hidden unit, but W has no rows.")
            if np.abs(array).max() > LARGEST_WEIGHT:
                raise ValueError(f"{name} holds values beyond {LARGEST_WEIGHT} in size.")
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    @classmethod
    def from_rbm(cls, rbm: BernoulliRBM, **options: Any) -> Self:
        """The model of a fitted scikit-learn RBM, with a copy of its weights.

        Parameters
        ----------
        rbm : sklearn.neural_network.BernoulliRBM
        **options
            Of AutoregressiveRBM.

        Returns
        -------
        AutoregressiveRBM
        """
        if not isinstance(rbm, BernoulliRBM):
            raise TypeError(f"rbm must be a fitted BernoulliRBM; got {type(rbm).__name__}.")
        check_is_fitted(rbm)
        return cls(rbm.components_, rbm.intercept_visible_, rbm.intercept_hidden_, **options)

    def score_samples(self, X: Any) -> Doubles:
        """The exact log-probability of each row under this model, in nats.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            Of 0s and 1s. Columns are matched by position.

        Returns
        -------
        float64 array of shape (n_rows,)
        """
        rows = EncodedRows(
            self._columns, self._columns.check(X), "Fill in the missing values first."
        ).checked()
        with Workers(self.n_jobs) as workers:
            return np.concatenate([self._score(rows[s], workers) for s in self._chunks(len(rows))])

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """Draw independent rows from this model, in one pass and with no Markov chain.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, Generator or RandomState, optional
            Without one, every call draws new rows.

        Returns
        -------
        int8 array of shape (n_samples, n_columns)
        """
        check_count("n_samples", n_samples)
        rows, rng = np.empty((n_samples, len(self.b)), np.int8), generator(random_state)
        with Workers(self.n_jobs) as workers:
            for chunk in self._chunks(n_samples):
                self._draw(rows[chunk], rng, workers)
        return rows

    def to_nade(self, **options: Any) -> NADE:
        """The tied NADE that one round gives, whatever ``n_rounds`` is.

        Parameters
        ----------
        **options
            Of NADE. Here ``dtype`` defaults to "float64", and ``warm_start`` to True, so that
            ``fit`` goes on from the RBM's weights.

        Returns
        -------
        NADE
        """
        inherited = {"binarize": self.binarize, "n_jobs": self.n_jobs}
        options = {"dtype": "float64", "warm_start": True, **inherited, **options}
        U = None if options.get("tied", True) else self.W.T
        return NADE.from_weights(self.W, U, self.b, self.c, **options)

    @cached_property
    def _columns(self) -> Columns:
        return self.to_nade().columns_

    def _chunks(self, n_rows: int) -> list[slice]:
        return chunk_slices(n_rows, max(64, CHUNK_CELLS // max(self.W.shape)))

    def _score(self, rows: Array, workers: Workers) -> Doubles:
        scores = np.zeros(len(rows))

        def read(i: int, logits: Doubles) -> Array:
            ones: Array = rows[:, i] == 1
            scores[:] -= np.logaddexp(0, np.where(ones, -logits, logits))
            return ones

        self._forward(len(rows), read, workers)
        return scores

    def _draw(self, rows: Array, rng: np.random.Generator, workers: Workers) -> None:
        def draw(i: int, logits: Doubles) -> Array:
            # The sigmoid is the distribution function of logistic noise.
            rows[:, i] = ones = rng.logistic(size=len(rows)) < logits
            return ones

        self._forward(len(rows), draw, workers)

    def _forward(
        self, n_rows: int, decide: Callable[[int, Doubles], Array], workers: Workers
    ) -> None:
        """Hands ``decide`` each column's logits in turn. It answers which rows have a 1 there.

        Given v_<i, what is left is an RBM over v_>=i with the hidden biases c + W[:, <i] v_<i.
        """
        w, biases, logits = self.W.T, np.tile(self.c, (n_rows, 1)), np.empty(n_rows)
        schedule = self.n_rounds, self.step_size, self.tol
        for i in range(len(w)):

            def solve(task: slice, i: int = i) -> None:
                first_logits(w[i:], self.b[i:], biases[task], *schedule, logits[task])

            affordable = TASK_COST // (2 * int(self.n_rounds) * w[i:].size)
            workers.run(solve, chunk_slices(n_rows, max(1, min(affordable, MOST_TASK_ROWS))))
            biases[decide(i, logits)] += w[i]
