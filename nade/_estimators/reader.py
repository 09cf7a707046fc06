"""How an estimator's options say that tables are to be read."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nade._columns.discovery.inference import infer_columns, requested_kinds
from nade._columns.schema import Columns
from nade._data.matching import position_of
from nade._data.tables import Table, as_table
from nade._utils.options import check_choice, check_number

ON_UNKNOWN = "score", "error"
SCORE_THEM_INSTEAD = "Set handle_unknown='score' to give such cells a low score instead."


class Reader:
    """A view of the public options of a NADE or a DeepNADE, each checked as it is read"""

    def __init__(self, options: Any) -> None:
        self.options = options

    @property
    def on_unknown(self) -> str | None:
        """The advice that ends the error, if a value never seen in training is one"""
        choice = self.options.handle_unknown
        if choice not in ON_UNKNOWN:
            check_choice("handle_unknown", choice, ON_UNKNOWN)
        return None if choice == "score" else SCORE_THEM_INSTEAD

    @property
    def by_name(self) -> bool:
        choice = self.options.match_columns
        if choice != "order" and choice != "name":
            check_choice("match_columns", choice, ("order", "name"))
        return bool(choice == "name")

    @property
    def pools_columns(self) -> bool:
        """Whether all columns are alike, as an image's pixels are"""
        return getattr(self.options, "image_shape", None) is not None

    def check_options(self) -> None:
        if self.options.binarize is not None:
            check_number("binarize", self.options.binarize)
        _ = self.on_unknown, self.by_name

    def read(self, columns: Any, X: Any, optional: Collection[int] = ()) -> Table:
        """X, matched to the columns if they are fitted ones"""
        if isinstance(columns, Columns):
            return columns.check(X, self.by_name, optional)
        return as_table(X)

    def infer(self, table: Table) -> Columns:
        options, context = self.options, self.context(table)
        wanted, ordering = options.columns, options.ordering
        if isinstance(wanted, Columns):
            wanted = replace(wanted, context=tuple(j for j in context if j in wanted.modelled))
        if context:  # relations are looked for along the ordering
            positions = _positions(table)
            named = positions if isinstance(ordering, str) else ordering
            try:
                rest = [j for key in named if (j := position_of(key, positions)) not in context]
            except (TypeError, ValueError) as error:
                raise ValueError(f"ordering must list every column once. {error}") from error
            ordering = [table.name(j) for j in (*context, *rest)]
        columns = infer_columns(
            table, wanted, options.binarize, options.bounds, ordering, self.pools_columns
        )
        columns = replace(columns, context=tuple(j for j in context if j in columns.modelled))
        if not columns.scored:
            raise ValueError("context= leaves no column to model.")
        return columns

    def context(self, table: Table) -> tuple[int, ...]:
        """The positions, ascending"""
        if (keys := self.options.context) is None:
            return ()
        positions = _positions(table)
        is_name = isinstance(keys, str) or (isinstance(keys, tuple) and keys in positions)
        listed = [keys] if is_name or not isinstance(keys, Collection) else list(keys)
        is_mask = any(isinstance(key, bool | np.bool_) for key in listed)
        if isinstance(keys, Mapping) or (is_mask and bool not in map(type, positions)):
            raise ValueError(f"context must list columns, by name or position; got {keys!r}.")
        if listed and self.pools_columns:
            raise ValueError("context= cannot go with image_shape, whose pixels are all alike.")
        try:
            return tuple(sorted({position_of(key, positions) for key in listed}))
        except (TypeError, ValueError) as error:
            raise ValueError(f"context must list columns, by name or position. {error}") from error

    def changed(self, columns: Columns, table: Table) -> list[str]:
        """The options that these columns were not inferred with"""
        options, found = self.options, []
        columns.check_options(options.binarize, options.bounds, "the fitted model")
        if not isinstance(options.columns, Columns):
            found += ["binarize"] * (options.binarize != columns.binarize)
            kinds = zip(requested_kinds(table, options.columns), columns, strict=True)
            # A stream may have found fractions in a column that began as integer.
            if any(
                k not in ("auto", c.kind) and (k, c.kind) != ("integer", "real") for k, c in kinds
            ):
                found.append("columns")
        context = tuple(j for j in self.context(table) if j in columns.modelled)
        return found + ["context"] * (context != columns.context)


def _positions(table: Table) -> dict[Any, int]:
    return {table.name(j): j for j in range(table.n_columns)}
