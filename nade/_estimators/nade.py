"""The NADE estimator."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator

from nade._estimators import weight_matrices
from nade._estimators.trained import Trained
from nade._inference.model import Model
from nade._networks.shallow.start import ShallowArchitecture
from nade._solvers import metric
from nade._training.trainer import History
from nade._utils.arrays import Array, Doubles
from nade._utils.options import check_number, real_dtype
from nade._utils.registry import stored


@stored("NADE")
class NADE(Trained):
    """A neural autoregressive distribution estimator, with exact scores and exact samples.

    Parameters
    ----------
    n_hidden : int or "auto", default="auto"
        Hidden units. "auto" grows with the numbers of rows and columns, from 64 to 768.
    solver : {"auto", "natural", "adam"}, NaturalGradient or Adam, default="auto"
        "auto" is natural gradient.
    ordering : {"auto", "random"} or list of columns, default="auto"
        The order of the conditionals. "auto" is the table's own.
    direct : bool or "auto", default="auto"
        Connections from each column straight to all later ones. "auto" has them up to about
        2,000 columns, where each label of a categorical column counts as one.
    tied : bool, default=False
        Whether U is W transposed. Binary columns only.
    columns : str, list, dict or a fitted ``columns_``, default="auto"
        The kind of all columns, of each, or of some by name: "auto", "binary", "categorical",
        "integer", "real", "datetime", "duration", "key" or "ignore".
    bounds : dict, optional
        (low, high) for some numeric or time columns, with None for an end that is left to be
        inferred. No sample or imputed cell crosses them.
    context : list of columns, optional
        Columns that are read and not modelled. Scores are then log p(the others | context), and
        ``sample`` takes their values in ``given``. They come first in the ordering.
    match_columns : {"order", "name"}, default="order"
        "order" asks of a frame the fitted columns and no others, in their order, as scikit-learn
        does. "name" picks them out of any frame.
    binarize : float, optional
        Reads every value above it as 1 and every other as 0. Samples are then 0 and 1.
    handle_unknown : {"score", "error"}, default="score"
        Whether a label or a missing value never seen in training gets a low score or raises
        ValueError.
    dtype : {"float32", "float64"}, default="float32"
        Of the weights. Scores are summed in float64 either way.
    l1 : float or "auto", default="auto"
        The L1 penalty on the weights, against the log-likelihood summed over rows. "auto"
        searches for it on the validation rows, from a start that grows with the rows.
    batch_size : int or "auto", default="auto"
        Rows in a step. "auto" grows with the root of their number, from 16 to 1,024.
    max_iter : int, default=1000
        The most epochs, those of the search for ``l1`` included.
    max_time : float, optional
        Seconds for the whole of ``fit``, which then ends with its best weights so far.
    early_stopping : bool, default=True
        Stop when the validation score stalls, and keep the best weights. If False, train on
        every row for exactly ``max_iter`` epochs.
    validation_fraction : float, default=0.1
        The share of rows held out for early stopping when ``fit`` gets no ``X_val``.
    tol : float, default=1e-3
        The least gain in validation score that counts, in standard deviations of a row's score.
        A table with several numbers counts in a larger unit, of up to 30 nats.
    warm_start : bool, default=False
        Whether ``fit`` goes on from the current weights and columns.
    n_jobs : int, optional
        Threads for each call. None is 1, and -1 is all cores. Results do not depend on it.
    verbose : int, default=0
        Shows a progress bar if not 0.
    random_state : int, Generator or RandomState, optional
        Seeds the fit, and not ``sample``.

    Attributes
    ----------
    columns_ : sequence
        Each column's kind, labels and scale.
    ordering_, parameters_ : array
        The order of the conditionals, and a flat copy of the weights.
    validation_scores_ : array
        The mean log-probability of the validation rows after each epoch.
    n_iter_ : int
        The epochs that were run.
    converged_ : bool
        Whether early stopping ended the fit.
    l1_ : float
        The penalty that was chosen.

    See Also
    --------
    NADEEnsemble : A mixture of orderings, for a better likelihood.
    DeepNADE : Conditions on any columns, and models images.
    sklearn.neighbors.KernelDensity : The same methods, from a kernel on each row.

    References
    ----------
    Larochelle and Murray, "The neural autoregressive distribution estimator", AISTATS 2011.

    Uria, Côté, Gregor, Murray and Larochelle, "Neural autoregressive distribution estimation", JMLR
    17, 2016.

    Examples
    --------
    >>> import numpy as np, nade
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> X[:, 1] += 3 * X[:, 0]
    >>> model = nade.NADE(8, random_state=0).fit(X)
    >>> likely, unlikely = model.score_samples([[1, 3], [1, -3]])
    >>> print(likely > unlikely)
    True
    >>> model.sample(5, random_state=0, given={0: 1.0}).shape
    (5, 2)
    """

    def __init__(
        self,
        n_hidden: int | str = "auto",
        *,
        solver: Any = "auto",
        ordering: Any = "auto",
        direct: bool | str = "auto",
        tied: bool = False,
        columns: Any = "auto",
        bounds: Any = None,
        context: Any = None,
        match_columns: str = "order",
        binarize: float | None = None,
        handle_unknown: str = "score",
        dtype: Any = "float32",
        l1: float | str = "auto",
        batch_size: int | str = "auto",
        max_iter: int = 1000,
        max_time: float | None = None,
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        tol: float = 1e-3,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.solver = solver
        self.ordering = ordering
        self.direct = direct
        self.tied = tied
        self.columns = columns
        self.bounds = bounds
        self.context = context
        self.match_columns = match_columns
        self.binarize = binarize
        self.handle_unknown = handle_unknown
        self.dtype = dtype
        self.l1 = l1
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.max_time = max_time
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @classmethod
    def from_weights(
        cls,
        W: Any,
        U: Any,
        b: Any,
        c: Any,
        V: Any = None,
        offset: Any = None,
        ordering: Any = None,
        **options: Any,
    ) -> Self:
        """The model of 0/1 rows v with p(v_i = 1 | earlier) = sigmoid(b_i + U[i] h + V[i] v), where
        h = sigmoid(c + the sum over earlier columns j of W[:, j] (v_j - offset_j)).

        Parameters
        ----------
        W : array of shape (H, D)
            From the columns to the hidden units.
        U : array of shape (D, H) or None
            From the hidden units to the outputs. None ties it to W transposed.
        b : array of shape (D,)
            The outputs' biases.
        c : array of shape (H,)
            The hidden units' biases.
        V : array of shape (D, D), optional
            V[i, j] is read only where column j comes before column i.
        offset : array of shape (D,), optional
            Defaults to 0. Scoring is fastest where it is each column's commoner value.
        ordering : array of shape (D,), optional
            The columns, first to last. Every other array is indexed by column, not by this order.
        **options
            Of NADE. Here ``handle_unknown`` defaults to "error".

        Returns
        -------
        NADE
        """
        estimator = cls(**{"handle_unknown": "error", "tied": U is None, **options})
        columns, network = weight_matrices.from_weights(
            W, U, b, c, V, offset, ordering, estimator.tied, real_dtype(estimator.dtype)
        )
        if estimator.context is not None:
            raise ValueError("from_weights gives every column outputs, so it takes no context.")
        layout = network.layout
        shape = {"n_hidden": layout.n_hidden, "direct": layout.direct}
        estimator.set_params(**{**shape, **options})
        if changed := estimator._trainer().changed(network, columns):
            raise ValueError(f"{changed[0]} differs from what the weights have.")
        if ordering is not None:
            estimator.ordering = layout.order.tolist()
        columns = replace(columns, binarize=estimator.binarize)
        estimator._publish(Model(columns, network), History())
        return estimator

    def to_weights(self) -> dict[str, Array | None]:
        """The arguments of ``from_weights`` that give this model. Binary columns only.

        Returns
        -------
        dict
            W, U, b, c, V, offset and ordering. A 1 is the second of a column's two labels.
            Options, such as ``tied`` and ``dtype``, are not among them.
        """
        fitted = self._state()
        return weight_matrices.to_weights(fitted.model.columns, fitted.network)

    def fisher(self, X: Any, sample_weight: Any = None) -> "LinearOperator[np.float64]":
        """The Fisher matrix averaged over the rows of X, as exact products with vectors.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        sample_weight : array of shape (n_rows,), optional
            Each row's weight in the average.

        Returns
        -------
        scipy.sparse.linalg.LinearOperator
            Symmetric, with a row and a column for each of ``parameters_``.
        """
        network, rows, weights = self._weighted_rows(X, sample_weight, signed=False)
        return metric.fisher(network, rows.checked(), weights / weights.sum(), self.n_jobs)

    def natural_gradient(self, X: Any, sample_weight: Any = None, damping: float = 1e-3) -> Doubles:
        """(F + damping I)^-1 gradient, by preconditioned conjugate gradients.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        sample_weight : array of shape (n_rows,), optional
            As for ``gradient``. If none is negative they weight F too, as for ``fisher``;
            otherwise F counts all rows alike.
        damping : float, default=1e-3
            Larger values converge sooner, and bring the direction nearer to the gradient's.

        Returns
        -------
        float64 array shaped like ``parameters_``
        """
        check_number("damping", damping, least=0)
        network, rows, weights = self._weighted_rows(X, sample_weight, signed=True)
        return metric.natural_gradient(network, rows.checked(), weights, damping, self.n_jobs)

    def _architecture(self) -> ShallowArchitecture:
        return ShallowArchitecture(self.n_hidden, self.direct, self.tied, self.dtype)
