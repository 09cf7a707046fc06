"""A mixture of NADEs with different orderings."""

from dataclasses import replace
from typing import Any, Self

from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from nade._estimators.autoregressive import Autoregressive, model_of
from nade._estimators.nade import NADE
from nade._estimators.trained import encode
from nade._inference.model import Model
from nade._networks.mixture import mixed
from nade._training.dataset import Dataset
from nade._utils.options import check_count, check_jobs, draw_seed, generator
from nade._utils.registry import stored


@stored("NADEEnsemble")
class NADEEnsemble(Autoregressive):
    """The exact, equal mixture of NADEs with different orderings of the columns.

    The first member has the estimator's own ordering, the second its reverse, and the rest
    random ones, each followed by its reverse. A column with a relation stays after its terms.

    Parameters
    ----------
    estimator : NADE, optional
        The options of every member. Defaults to ``NADE()``. Its ``max_time`` is each member's.
    n_orderings : int, default=8
        The number of members.
    n_jobs : int, optional
        Members fitted at once, through joblib, and threads for every other call. Results do not
        depend on it.
    random_state : int, Generator or RandomState, optional
        Seeds the orderings and the members. Defaults to the estimator's.

    Attributes
    ----------
    estimators_ : list of NADE
        The members.
    columns_ : sequence
        Each column's kind, labels and scale.

    See Also
    --------
    NADE : One member.
    DeepNADE : A mixture of orderings that share one network.

    References
    ----------
    Uria, Murray and Larochelle, "A deep and tractable density estimator", ICML 2014.

    Examples
    --------
    >>> import numpy as np, nade
    >>> chances = np.repeat([0.1, 0.9], 100)[:, None]  # three bits that mostly agree
    >>> X = np.random.default_rng(0).random((200, 3)) < chances
    >>> model = nade.NADEEnsemble(nade.NADE(4, tol=0.1), n_orderings=2, random_state=0).fit(X)
    >>> [member.ordering_.tolist() for member in model.estimators_]
    [[0, 1, 2], [2, 1, 0]]
    """

    def __init__(
        self,
        estimator: NADE | None = None,
        n_orderings: int = 8,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_orderings = n_orderings
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: object = None, sample_weight: Any = None, X_val: Any = None) -> Self:
        """Fit every member. On any failure the ensemble stays as it was.

        Parameters
        ----------
        X, y, sample_weight, X_val
            As for ``NADE.fit``. Without ``X_val``, each member holds out different rows.

        Returns
        -------
        self
        """
        check_count("n_orderings", self.n_orderings)
        check_jobs(self.n_jobs)
        options = self._options()
        rng = generator(options.random_state if self.random_state is None else self.random_state)
        template = clone(options)
        dataset = X if isinstance(X, Dataset) else encode(template, X, sample_weight, X_val)
        columns = dataset.columns
        orders = [columns.order(template.ordering, rng)]
        while len(orders) < self.n_orderings:
            order = orders[-1][::-1] if len(orders) % 2 else rng.permutation(orders[0])
            orders.append(columns.in_turn(order))
        members = [
            clone(template).set_params(
                columns=columns,
                ordering=[columns.names[j] for j in order],
                random_state=draw_seed(rng),
            )
            for order in orders
        ]
        jobs = (delayed(member.fit)(dataset) for member in members)
        self._fitted = tuple(Parallel(self.n_jobs)(jobs))
        return self

    @property
    def estimators_(self) -> list[NADE]:
        """The fitted members."""
        return list(self._state())

    def __sklearn_tags__(self) -> Any:
        return self._options().__sklearn_tags__()

    def _options(self) -> NADE:
        if not isinstance(self.estimator, NADE | None):
            raise ValueError(f"estimator must be a NADE or None; got {self.estimator!r}.")
        return NADE() if self.estimator is None else self.estimator

    def _model(self) -> Model:
        models = [model_of(member) for member in self._state()]
        return replace(models[0], network=mixed([model.network for model in models]))
