"""Which of a table's columns is which of a model's."""

from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any

from nade._data.frames import collected, container_of
from nade._data.tables import FrameTable, Records, SelectedColumns, Table, as_table
from nade._utils.arrays import Array


def match(
    X: Any,
    fitted: tuple[Any, ...],
    named: bool,
    by_name: bool,
    may_lack: Sequence[Collection[int]],
) -> Table:
    """X with the fitted columns in their places. ``named`` is whether those came with names, and
    any one group in ``may_lack`` may be absent, or by name any of their members. Records have no
    order, so they always go by name."""
    table = _one_row_or_table(X, fitted) if named else as_table(X)
    names = table.names
    if names is None or not named:
        if table.n_columns == len(fitted):
            return table
        for lacked in may_lack:
            if table.n_columns == len(fitted) - len(lacked):
                places = iter(range(table.n_columns))
                sources = [None if j in lacked else next(places) for j in range(len(fitted))]
                return SelectedColumns(table, fitted, sources)
        raise ValueError(
            f"X has {table.n_columns} features, but estimator is expecting {len(fitted)} "
            "features as input: one for each column that it was fitted on."
        )
    if names == fitted or repr(names) == repr(fitted):  # a name can be NaN
        return table
    position = {name: j for j, name in enumerate(names)}
    optional = {j for lacked in may_lack for j in lacked}
    due = [name for j, name in enumerate(fitted) if j not in optional or name in position]
    if isinstance(table, Records):
        extra, absent = position.keys() - set(fitted), set(due) - position.keys()
        # A key that is left unread must not be a column that then passes for a missing value.
        strange = len(extra) == len(names) or set(map(_plain, extra)) & set(map(_plain, absent))
        if not extra or (by_name and not (absent and strange)):
            return Records(table.data, fitted)
        if by_name:
            raise ValueError(_mismatch(due, names))
    lone = table.form.container.endswith(("series", "chunks", "array")) and len(fitted) == 1
    if lone and (names[0] in (None, "") or fitted[0] in (None, "")):
        return table
    if not (position.keys() >= set(due) if by_name else list(names) == due):
        raise ValueError(_mismatch(due, [n for n in names if not by_name or n in due]))
    return SelectedColumns(table, fitted, [position.get(name) for name in fitted])


def in_fitted_order(name: str, given: Any, values: Array, fitted: Sequence[Any] | None) -> Array:
    """``values`` is the matrix of ``given``. If that is a frame with any of the fitted names, its
    columns go by name, and otherwise by position."""
    names = as_table(given).names if fitted and container_of(collected(given)) else None
    if not (names and fitted) or set(names).isdisjoint(fitted):
        return values
    if set(names) != set(fitted):
        raise ValueError(f"{name} has the columns {list(names)}, but fit had {list(fitted)}.")
    return values[:, [names.index(each) for each in fitted]]


def _one_row_or_table(X: Any, fitted: tuple[Any, ...]) -> Table:
    """A pandas Series is a row, such as ``frame.iloc[3]``, if its index has the columns' names.
    Named tuples are records if position would put their fields under other names."""
    fields = getattr(X[0], "_fields", ()) if isinstance(X, list | tuple) and X else ()
    if fields != fitted and set(fields) == set(fitted):
        return as_table([row._asdict() for row in X])
    table = as_table(X)
    if isinstance(table, FrameTable) and table.container == "pandas series":
        is_row = len(fitted) > 1 or (len(X) == 1 and X.index[0] == fitted[0] != X.name)
        if is_row and not set(fitted).isdisjoint(X.index):
            return as_table([X.to_dict()])
    return table


def _plain(name: Any) -> str:
    return "".join(filter(str.isalnum, str(name))).casefold()


def position_of(key: Any, positions: dict[Any, int]) -> int:
    """A name wins over a position."""
    if key in positions:
        return positions[key]
    if isinstance(key, Integral) and 0 <= int(key) < len(positions):
        return int(key)
    raise ValueError(f"There is no column {key!r}.")


def _mismatch(fitted: Sequence[Any], given: Sequence[Any]) -> str:
    """In scikit-learn's words, which its users and its checks know."""
    message = "The feature names should match those that were passed during fit.\n"
    unseen, absent = set(given) - set(fitted), set(fitted) - set(given)
    for title, names in [
        ("Feature names unseen at fit time:", unseen),
        ("Feature names seen at fit time, yet now missing:", absent),
    ]:
        if names:
            message += title + "".join(f"\n- {name}" for name in sorted(names, key=str)[:5]) + "\n"
    if not (unseen or absent):
        moved = next(name for name, due in zip(given, fitted, strict=True) if name != due)
        message += "Feature names must be in the same order as they were in fit.\n"
        message += f"Column {moved!r} is out of place. "
    remedy = "Rename, drop or reorder the columns of X to match columns_.names"
    return message + remedy + ("." if absent else ", or set match_columns='name'.")
