"""The DeepNADE estimator."""

from typing import Any

import numpy as np

from nade._estimators.trained import Trained
from nade._networks.deep.start import DeepArchitecture
from nade._solvers.adam import Adam
from nade._solvers.natural import NaturalGradient
from nade._training.defaults import TrainingDefaults
from nade._utils.arrays import Array
from nade._utils.options import check_choice
from nade._utils.registry import stored

FOR_TABLES = TrainingDefaults(
    solvers=(
        NaturalGradient(radius=0.3, learning_rate=0.05, momentum=0.9, damping=3e-3),
        Adam(5e-3),
    ),
    curvatures=("kronecker",),
    with_numbers=(),
    largest_batch=256,
    idle_steps=300,
    idle_epochs=(2, 60),
)
FOR_IMAGES = TrainingDefaults(
    solvers=(NaturalGradient(), Adam(0.01)),
    curvatures=("kronecker",),
    with_numbers=(),
    batch_factor=1,
    largest_batch=32,
    searches_l1=False,
    idle_epochs=(1, 15),
    tol=5e-3,
)


@stored("DeepNADE")
class DeepNADE(Trained):
    """A NADE with several hidden layers: order-agnostic on tables, and convolutional on images.

    Parameters
    ----------
    hidden_layer_sizes : tuple of int or "auto", default="auto"
        The units of each layer or, for images, its channels. A layer as wide as the one below it
        is residual. "auto" grows with the table.
    ordering : {"any", "auto", "random"} or list of columns, default="any"
        "any" learns every conditional, so that any known columns can come first. The others fix
        one order, as they do for NADE. Images are read row by row.
    n_orderings : int or "auto", default="auto"
        With ordering="any", scores and samples are those of the equal mixture of so many
        orderings. The time to score grows with it, and the time to fit does not.
    image_shape : (height, width) or (height, width, channels), optional
        Each row is then an image, flattened with its channels last, and the layers are
        convolutions. All pixels share one kind and one scale.
    solver : {"auto", "natural", "adam"}, NaturalGradient or Adam, default="auto"
        A name stands for settings that suit deep networks. "auto" is natural gradient.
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
        The L1 penalty on the weights, against the log-likelihood summed over rows. On a table,
        "auto" searches for it on the validation rows. On images it is set by a rule.
    batch_size : int or "auto", default="auto"
        Rows in a step. "auto" grows with the root of their number, to at most 256 rows of a table
        or 32 images.
    max_iter : int, default=1000
        The most epochs, those of the search for ``l1`` included.
    max_time : float, optional
        Seconds for the whole of ``fit``, which then ends with its best weights so far.
    early_stopping : bool, default=True
        Stop when the validation score stalls, and keep the best weights. If False, train on
        every row for exactly ``max_iter`` epochs.
    validation_fraction : float, default=0.1
        The share of rows held out for early stopping when ``fit`` gets no ``X_val``.
    tol : float or "auto", default="auto"
        The least gain in validation score that counts, in standard deviations of a row's score.
        "auto" is 0.001 on tables and 0.005 on images.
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
    parameters_ : array
        A flat copy of the weights.
    n_iter_ : int
        The epochs that were run.
    converged_ : bool
        Whether early stopping ended the fit.
    l1_ : float
        The penalty that was chosen.
    ordering_ : array
        The first ordering.
    orderings_ : array of shape (n_orderings, n_columns)
        The orderings of the mixture.
    validation_scores_ : array
        The mean log-probability of the validation rows after each epoch, under the first few
        orderings.

    See Also
    --------
    NADE : One hidden layer and one ordering, and far quicker.

    References
    ----------
    Uria, Murray and Larochelle, "A deep and tractable density estimator", ICML 2014.

    Uria, Côté, Gregor, Murray and Larochelle, "Neural autoregressive distribution estimation", JMLR
    17, 2016.

    Examples
    --------
    >>> import numpy as np, nade
    >>> chances = np.repeat([0.1, 0.9], 100)[:, None]  # three bits that mostly agree
    >>> X = np.random.default_rng(0).random((200, 3)) < chances
    >>> model = nade.DeepNADE((16,), max_iter=10, early_stopping=False, random_state=0).fit(X)
    >>> model.impute([[np.nan, np.nan, 1]]).tolist()
    [[1.0, 1.0, 1.0]]
    """

    def __init__(
        self,
        hidden_layer_sizes: Any = "auto",
        *,
        ordering: Any = "any",
        n_orderings: int | str = "auto",
        image_shape: Any = None,
        solver: Any = "auto",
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
        tol: float | str = "auto",
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.solver = solver
        self.ordering = ordering
        self.n_orderings = n_orderings
        self.image_shape = image_shape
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

    @property
    def orderings_(self) -> Array:
        """The columns' names, or an array's positions, in each ordering of the mixture."""
        return np.array([self._named(order) for order in self._state().network.layout.orderings])

    def _architecture(self) -> DeepArchitecture:
        any_order = isinstance(self.ordering, str) and self.ordering == "any"
        return DeepArchitecture(
            self.hidden_layer_sizes, any_order, self.n_orderings, self.image_shape, self.dtype
        )

    def _training_defaults(self) -> TrainingDefaults:
        return FOR_TABLES if self.image_shape is None else FOR_IMAGES

    def _ordering(self) -> Any:
        if self.image_shape is not None:
            check_choice("With image_shape, ordering", self.ordering, ("any", "auto"))
        if not isinstance(self.ordering, str):
            return self.ordering
        check_choice(
            "ordering, unless a list of columns,", self.ordering, ("any", "auto", "random")
        )
        return "auto" if self.ordering == "any" else self.ordering
