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
    largest_batch=256,
    idle_steps=300,
    idle_epochs=(2, 60),
)
FOR_IMAGES = TrainingDefaults(
    solvers=(NaturalGradient(), Adam(0.01)),
    curvatures=("kronecker",),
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
    columns, bounds, context, match_columns, binarize, handle_unknown, dtype
        As for NADE.
    l1, batch_size, max_iter, max_time, early_stopping, validation_fraction, tol
        As for NADE, with rules for "auto" that suit deep networks.
    warm_start, n_jobs, verbose, random_state
        As for NADE.

    Attributes
    ----------
    columns_, parameters_, n_iter_, converged_, l1_
        As for NADE.
    ordering_ : array
        The first ordering.
    orderings_ : array of shape (n_orderings, n_columns)
        The orderings of the mixture.
    validation_scores_ : array
        The mean log-probability of the validation rows after each epoch, under the first few
        orderings.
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
