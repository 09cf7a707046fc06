"""The questions that every autoregressive model answers, whatever trained it."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.base import DensityMixin

from nade._columns.schema import Columns
from nade._data.tables import SelectedColumns, Selection, Table, as_table
from nade._estimators.base import Density, Estimator
from nade._estimators.reader import ON_UNKNOWN, Reader
from nade._inference import conditional, rosenblatt, slopes, surprise
from nade._inference.model import Model
from nade._utils.arrays import Doubles
from nade._utils.options import check_count, draw_seed, generator
from nade._utils.threads import Workers


class Autoregressive(Density, DensityMixin, Estimator):
    n_jobs: int | None

    def score_samples(self, X: Any) -> Doubles:
        """The exact log-probability of each row, in nats, given its ``context`` if there is one.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        float64 array of shape (n_rows,)
        """
        model = self._model()
        if self._options().handle_unknown in ON_UNKNOWN:  # any other is an error, below
            rows = model.columns.plain_rows(X, model.network.chunk_rows)
            if rows is not None:
                return model.network.score(rows)
        on_unknown = self._on_unknown()
        with Workers(self.n_jobs) as workers:
            return model.score(self._read(model.columns, X), workers, on_unknown)

    def score_columns(self, X: Any) -> Doubles:
        """Each cell's log-probability, given the cells before it in the model's ordering.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        float64 array of shape (n_rows, n_columns)
            In the order of the fitted columns. Each row sums to its ``score_samples``.
        """
        model = self._model()
        with Workers(self.n_jobs) as workers:
            return model.score_columns(self._read(model.columns, X), workers, self._on_unknown())

    def score_gradient(self, X: Any) -> Doubles:
        """The gradient of each row's ``score_samples`` by its real values.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)

        Returns
        -------
        float64 array of shape (n_rows, n_columns)
            d log p / dx, in the order of the fitted columns. It is 0 for a missing value, and for a
            column whose kind is not "real". At a point mass it is the slope of the density around.
        """
        model = self._model()
        with Workers(self.n_jobs) as workers:
            table = self._read(model.columns, X)
            return slopes.score_gradient(model, table, workers, self._on_unknown())

    def to_uniform(self, X: Any, random_state: Any = None) -> Doubles:
        """Each cell's distribution function, given the cells before it in the model's ordering.

        This is the Rosenblatt transform. Rows that follow the model become independent uniforms.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        random_state : int, Generator or RandomState, optional
            A label, a point mass or a value on a grid gets a random place within its probability.
            Labels count in their order in ``columns_``, and a missing value last.

        Returns
        -------
        float64 array of shape (n_rows, n_columns)
            From 0 to 1, in the order of the fitted columns, with NaN for one not modelled.
        """
        model, rng = self._model(), generator(random_state)
        with Workers(self.n_jobs) as workers:
            table = self._read(model.columns, X)
            return rosenblatt.to_uniform(model, table, rng, workers, self._on_unknown())

    def from_uniform(self, U: Any) -> Any:
        """The inverse of ``to_uniform``: each cell's quantile, given the cells before it.

        Parameters
        ----------
        U : array or data frame of shape (n_rows, n_columns)
            From 0 to 1, in the order of the fitted columns or under their names. What it holds
            for an ignored column is not read.

        Returns
        -------
        array, sparse matrix or data frame of shape (n_rows, n_columns)
            As from ``sample``, whose distribution it has if U is uniform, but with no keys.
        """
        model = self._model()
        with Workers(self.n_jobs) as workers:
            return model.columns.decode(rosenblatt.from_uniform(model, U, workers))

    def explain(self, X: Any) -> Doubles:
        """How surprising each cell is, given all the others in its row.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        float64 array of shape (n_rows, n_columns)
            log(1 + u / p), where p is the cell's probability given the rest, and u is that of a
            uniform guess over its column's labels or range. So it has no units, and passes 4.6 in
            at most one in a hundred of the model's own cells. Ignored columns and context have 0.
        """
        model = self._model()
        with Workers(self.n_jobs) as workers:
            table = self._read(model.columns, X)
            return surprise.explain(model, table, workers, self._on_unknown())

    def score_marginal(
        self, X: Any, columns: Any, given: Any = (), *, random_state: Any = 0
    ) -> Doubles:
        """log p(columns | given) for each row, with all other columns summed out.

        It is exact where the ordering or an enumeration of labels allows. Otherwise it is an
        importance-sampled estimate, good to about 0.05 nats or else with a warning.

        An order-agnostic ``DeepNADE`` instead takes ``given`` and then ``columns`` first. That is
        normalised and has no sampling error, but is its own estimate from the data, and not a sum
        over the joint of ``score_samples``. The two can differ by a nat or more in a row, most of
        all in an unusual one. Where they must agree, fix ``ordering``.

        Parameters
        ----------
        X : array or data frame
            With all the columns or, if a frame, at least those that are named.
        columns : name or position, or a list of them
            Whose values to score.
        given : name or position, or a list of them, optional
            Whose values to condition on, beside the model's ``context``.
        random_state : int, Generator or RandomState, default=0
            Seeds an estimate.

        Returns
        -------
        float64 array of shape (n_rows,)
        """
        model, rng = self._model(), generator(random_state)
        asked, known = (_positions(model.columns, keys) for keys in (columns, given))
        if not asked or set(asked) & set(known):
            raise ValueError("columns must name a column, and none that given names too.")
        for j in set(asked) & set(model.columns.context):
            name = model.columns.names[j]
            raise ValueError(f"Column {name!r} is context, so it has no probability.")
        known = [*(j for j in model.columns.context if j not in known), *known]
        table = _named_columns(model.columns, X, [*asked, *known])
        with Workers(self.n_jobs) as workers:
            on_unknown = self._on_unknown()
            return conditional.score_marginal(model, table, asked, known, on_unknown, rng, workers)

    def sample(self, n_samples: int = 1, random_state: Any = None, given: Any = None) -> Any:
        """Draw independent rows.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, Generator or RandomState, optional
            Without one, every call draws new rows.
        given : dict or data frame, optional
            A dict has, for some columns, a value, a set of values or a ``Between``. A frame of some
            of the columns gets one draw for each of its rows, and its missing values are drawn too.
            Draws are exact where the ordering or an enumeration of labels allows, and otherwise by
            importance resampling, which warns if its effective sample size is poor.
            It must hold the model's ``context``, for each column of which a dict has one value, or
            a list with one for each row. A frame of one row gets ``n_samples`` draws.

        Returns
        -------
        array, sparse matrix or data frame of shape (n_samples, n_columns)
            In the form that ``fit`` was given, less the ignored columns, and with a fresh index.
        """
        model, rng = self._model(), generator(random_state)
        columns = model.columns
        check_count("n_samples", n_samples)
        if _is_pandas_row(columns, given):
            given = given.to_dict()
        if given is None or (isinstance(given, list | tuple) and len(given) == 0):
            given = {}
        with Workers(self.n_jobs) as workers:
            on_unknown = self._on_unknown()
            if not isinstance(given, Mapping):
                table, held = _given_rows(columns, given, n_samples, reader_of(self).by_name)
                return conditional.sample_for_rows(model, table, held, on_unknown, rng, workers)
            if given or columns.context:
                return conditional.sample_given(model, n_samples, given, on_unknown, rng, workers)
            rows = model.network.sample(n_samples, draw_seed(rng), workers)
            return columns.decode(rows, rng=rng)

    def impute(self, X: Any, random_state: Any = None, *, draw: bool = False) -> Any:
        """Fill the missing cells of X from their distribution given the rest of their row.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
        random_state : int, Generator or RandomState, optional
        draw : bool, default=False
            By default each cell gets the best guess: its likeliest label, or its mean. With True,
            each row's missing values get one joint draw, as multiple imputation needs.

        Returns
        -------
        array or data frame of shape (n_rows, n_columns)
            A copy of X, with its index and no missing cell outside the model's ``context``.
        """
        model, rng = self._model(), generator(random_state)
        with Workers(self.n_jobs) as workers:
            table = self._read(model.columns, X)
            return conditional.impute(model, table, draw, self._on_unknown(), rng, workers)

    def column_proba(self, X: Any, column: Any) -> Doubles:
        """The exact distribution of one binary or categorical column, given the rest of each row.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            What it holds in that column is ignored, and a frame may lack it.
        column : name or position
            The column to predict.

        Returns
        -------
        float64 array of shape (n_rows, n_outcomes)
            One column for each of ``columns_[column].labels``, and a last one for a missing value
            if training had any.
        """
        model = self._model()
        with Workers(self.n_jobs) as workers:
            j = model.columns.position(column)
            table = self._read(model.columns, X, [j])
            return conditional.column_proba(model, table, j, self._on_unknown(), workers)

    @property
    def columns_(self) -> Columns:
        """Each column's kind, labels and scale."""
        return self._model().columns

    def _model(self) -> Model:
        raise NotImplementedError

    def _options(self) -> Any:
        """The estimator whose options say how tables are read: this one, or a member of it"""
        return self

    def _on_unknown(self) -> str | None:
        return reader_of(self).on_unknown

    def _read(self, columns: Columns, X: Any, optional: Collection[int] = ()) -> Table:
        return reader_of(self).read(columns, X, optional)


def model_of(density: Autoregressive) -> Model:
    """The estimator's fitted columns and network. With ``reader_of``, this is all that others need
    of it."""
    return density._model()


def reader_of(density: Autoregressive) -> Reader:
    return Reader(density._options())


def _positions(columns: Columns, keys: Any) -> list[int]:
    if isinstance(keys, Mapping | slice) or getattr(keys, "ndim", 1) > 1:
        raise ValueError(
            f"columns and given list columns, whose values are read from X; got a "
            f"{type(keys).__name__}."
        )
    if keys is None and None not in columns.names:
        return []
    single = isinstance(keys, str) or not isinstance(keys, Collection)
    if isinstance(keys, tuple) and keys in columns.names:
        single = True
    keys = [keys] if single else list(keys)
    positions = [columns.position(key) for key in keys]
    for key, j in zip(keys, positions, strict=True):
        if isinstance(key, bool | np.bool_) and not isinstance(columns.names[j], bool):
            raise ValueError("columns and given take names or positions, and not a mask.")
        if j not in columns.modelled:
            raise ValueError(
                f"Column {columns.names[j]!r} is not modelled, so it has no probability."
            )
    return list(dict.fromkeys(positions))


def _named_columns(columns: Columns, X: Any, named: list[int]) -> Table:
    """X need hold no others. If it has no names either, their order must be unambiguous."""
    table = columns.check(X, True, set(columns.modelled) - set(named))
    if isinstance(table, SelectedColumns) and table.whole.n_columns < len(columns.modelled):
        by_position = table.whole.names is None or not columns.form.is_frame
        if by_position and named != sorted(named):
            raise ValueError(
                f"X has only {len(named)} of the columns, and cannot be matched by name. Pass them "
                "all, or keep them in the model's order in X and in columns and given."
            )
    return table


def _is_pandas_row(columns: Columns, given: Any) -> bool:
    """Where columns are numbered, a row's label is often that of a column too."""
    if not hasattr(given, "to_dict") or getattr(given, "ndim", 2) != 1:
        return False
    return given.name not in columns.names or set(given.index) <= set(columns.names)


def _given_rows(
    columns: Columns, given: Any, n_samples: int, by_name: bool
) -> tuple[Table, list[int]]:
    """The table, and the columns that it holds"""
    try:
        table = as_table(given)
    except ValueError as error:
        raise ValueError(
            f"given must be a dict of conditions by column, or a frame. {error}"
        ) from error
    if table.n_rows == 1:
        table = Selection(table, np.zeros(n_samples, np.intp))
    if n_samples not in (1, table.n_rows):
        raise ValueError(
            f"given has {table.n_rows} rows and gets one draw for each, so leave n_samples out."
        )
    if table.names is None:
        if table.n_columns == len(columns.context):
            return columns.check(table, optional=columns.scored), list(columns.context)
        return columns.check(table), list(columns.modelled)
    places = [(k, name) for k, name in enumerate(table.names) if name in columns.names]
    if not (by_name and places):
        places = list(enumerate(table.names))
    sources = {columns.position(name): k for k, name in places}
    held = [j for j in columns.modelled if j in sources]
    return SelectedColumns(
        table, columns.names, [sources.get(j) for j in range(len(columns))]
    ), held
