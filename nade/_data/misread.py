"""Names what a misread file left in a frame: its layout, its odd rows, and its disguised numbers.

What only one column of text shows is in text_checks.py. No cell is changed.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nade._data.tables import Table
from nade._data.text_checks import is_number, misdecoded
from nade._data.values import missing_in
from nade._utils.arrays import Array
from nade._utils.warnings import warn_user

# The layout is judged from this corner of the table, and a header is sought in its first rows.
CORNER, MOST_TITLE_ROWS, FEWEST_ROWS = 200, 20, 10
SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars", ",": "commas", " ": "spaces"}
# What pandas, Polars, Arrow and DuckDB call a column that has no name
UNNAMED = re.compile(r"Unnamed: \d+|(_duplicated_\d+)?|__index_level_\d+__|column0+")
TOTAL = re.compile(r"\W*((grand|sub)\W?)?(total\w*|sum\w?\w?|all|gesamt\w*)\W*", re.IGNORECASE)
POSTCODE = re.compile(r"(?<![a-z])(zip|plz|(zip|post|postal).?code)(?![a-z])", re.IGNORECASE)

Corner = dict[int, Array]  # the first cells of the columns whose kind is to be inferred


def check_reading(table: Table, kinds: Sequence[str]) -> None:
    """Refuses a frame whose columns are not the file's, and warns of whatever else is found.
    A column whose kind the user declared is taken as it is."""
    if table.names is None:
        return
    head = table.take(slice(0, CORNER))
    corner = {j: head.column(j) for j, kind in enumerate(kinds[:CORNER]) if kind == "auto"}
    if not corner:
        return
    for check in (_separator, _repeated_header, _title_as_header, _words_above_numbers):
        for fault in check(table, corner):
            raise ValueError(f"{fault} If the frame is right, declare its kinds in columns=.")
    numbers = {j: table.column(j) for j, cells in corner.items() if cells.dtype.kind in "iuf"}
    for message in (
        *_no_header(table, corner),
        *_names(table, corner, numbers),
        *_empty_rows(table, [j for j, kind in enumerate(kinds) if kind not in ("ignore", "key")]),
        *_totals(table, corner, numbers),
        *(m for j, values in numbers.items() for m in _disguised(table.name(j), values)),
    ):
        warn_user(message, UserWarning)


def _texts(cells: Array) -> list[str]:
    return [cell for cell in cells.tolist() if isinstance(cell, str)]


def _separator(table: Table, corner: Corner) -> Iterator[str]:
    name, cells = str(table.name(first := min(corner))), _texts(corner[first])
    if re.match(r"sep=.?$", name):
        yield (
            f"The file's first line, {name!r}, tells a spreadsheet its separator, and was read as "
            "its header. Read it with skiprows=1, and with that separator as sep=."
        )
    for mark, word in SEPARATORS.items():
        n_marks, is_alone = name.count(mark), table.n_columns == 1
        in_cells = bool(cells) and np.mean([cell.count(mark) == n_marks for cell in cells]) > 0.9
        if mark in ";\t":  # decimal commas may have cut the cells short
            found = n_marks + is_alone + in_cells >= 3 or (n_marks and is_alone and _shifted(table))
        else:  # also met in "City, State" or "first name"
            pieces = (piece for cell in cells[:FEWEST_ROWS] for piece in cell.split(mark))
            found = n_marks + any(map(is_number, pieces)) >= 3 and is_alone and in_cells
        if found:
            yield (
                f"Column {name!r} is several columns in one: the file's separator is {word}. Read "
                f"it again with sep={mark!r}."
            )


def _shifted(table: Table) -> bool:
    """pandas makes an index of the first fields of lines that are longer than the header."""
    index = getattr(getattr(table, "data", None), "index", None)
    names = getattr(index, "names", ["none"])
    return not any(names) and (len(names) > 1 or getattr(index, "inferred_type", "") != "integer")


def _repeated_header(table: Table, corner: Corner) -> Iterator[str]:
    """A survey's export may hold a column's name in each ticked box, and nothing else."""
    names = [table.name(j) for j in corner]
    if len(names) > 1 and all(set(_texts(corner[j])) - {table.name(j)} for j in corner):
        for row in np.flatnonzero(table.column(min(corner)) == names[0])[:1]:
            again = table.take(np.array([row]))
            if [again.column(j)[0] for j in corner] == names:
                yield (
                    f"Row {row} repeats the header, as where files were joined. Read each file by "
                    "itself, and concatenate the frames."
                )


def _title_as_header(table: Table, corner: Corner) -> Iterator[str]:
    if table.n_columns == 1 and _shifted(table) and table.data.index.nlevels > 1:
        cells, beside = _texts(corner[0]), table.data.index[0]
        is_header = all(isinstance(x, str) for x in beside) and table.n_rows >= FEWEST_ROWS
        if is_header and cells and cells.count(cells[0]) == 1:
            yield (
                f"The frame has the one column {table.name(0)!r}, and the others in its index, as "
                "when a title is read as the file's header. Read it with header=1."
            )


def _words_above_numbers(table: Table, corner: Corner) -> Iterator[str]:
    last_words = []  # of each column that has only numbers further down
    for cells in (cells for cells in corner.values() if cells.dtype == object):
        words = [k for k, x in enumerate(cells) if isinstance(x, str) and not is_number(x)]
        if words and words[-1] < MOST_TITLE_ROWS and len(_texts(cells[words[-1] :])) > FEWEST_ROWS:
            last_words.append((words[-1], cells[words[-1]]))
    if not last_words:
        return
    row = max(last_words)[0]
    found = sorted({word for k, word in last_words if k == row})
    n_unnamed = sum(bool(UNNAMED.fullmatch(str(table.name(j)))) for j in corner if j)
    is_titled = 2 * n_unnamed >= max(len(corner) - 1, 1)
    has_numbers = any(c.dtype != object and not missing_in(c)[row] for c in corner.values())
    if len(found) + is_titled >= 2 and not has_numbers:
        yield f"Row {row} holds {found[0]!r} and other words above columns of numbers. " + (
            f"It seems to be the file's header, below a title. Read it with header={row + 1}."
            if is_titled
            else f"If that is the file's header, read it with header={row + 1}. If it is a line of "
            f"units or notes, read it with skiprows={[*range(1, row + 2)]}."
        )


def _no_header(table: Table, corner: Corner) -> Iterator[str]:
    """Every name could be a cell of its column. Years or wavelengths, being in order, pass."""
    numbers, n_labels = [], 0
    for j, cells in corner.items():
        name = str(table.name(j))
        if not isinstance(table.name(j), str) or missing_in(cells).all():
            return
        if UNNAMED.fullmatch(name):
            continue
        if cells.dtype.kind in "iuf":
            # pandas tells repeated names apart as 0, 0.1, 0.2 or 5.1, 5.1.1.
            if not (found := re.fullmatch(r"\s*(-?\d+(\.\d+)?)(\.\d+)?", name)):
                return
            low, high = float(np.nanmin(cells)), float(np.nanmax(cells))
            numbers.append(float(found[1]))
            if not 2 * low - high <= numbers[-1] <= 2 * high - low + 1:
                return
        elif {name} < set(map(str, cells[~missing_in(cells)].tolist())):
            n_labels += 1
    in_order = numbers in (sorted(numbers), sorted(numbers, reverse=True))
    is_numbering = all(str(table.name(j)).isdigit() for j in corner)
    are_names = not n_labels and (in_order or is_numbering)
    if n_labels + len(numbers) >= max(2, len(corner) / 2) and not are_names:
        yield (
            f"The columns' names, such as {table.name(min(corner))!r}, look like a row of values. "
            "If the file has no header, read it with header=None."
        )


def _names(table: Table, corner: Corner, numbers: Corner) -> Iterator[str]:
    for j, cells in corner.items():
        name = table.name(j)
        if not isinstance(name, str) or table.n_columns == 1:
            continue
        leave = f"Drop it, or pass columns={{{name!r}: 'ignore'}}"
        is_unnamed = UNNAMED.fullmatch(name)
        is_counter = j in numbers and len(np.unique(cells)) == len(cells) >= FEWEST_ROWS
        is_counter = is_counter and cells.dtype.kind != "f"
        if missing_in(cells).all() and (is_unnamed or j == table.n_columns - 1):
            if is_unnamed and missing_in(table.column(j)).all():
                yield f"Column {name!r} is empty, as when lines end with a separator. {leave}."
            elif _shifted(table) and table.data.index.has_duplicates:
                yield (
                    f"Column {name!r} is empty and the index holds values, as when all lines but "
                    "the header end with a separator. Read the file with index_col=False."
                )
        elif (is_counter and (is_unnamed or name in ("index", "level_0"))) or name == "Unnamed: 0":
            yield (
                f"Column {name!r} seems to be an index that was saved with the table. {leave}, or "
                "read the file with index_col=0."
            )
        elif misdecoded(name):
            yield f"The name {name!r} is UTF-8 in another encoding. Read with encoding='utf-8-sig'."


def _empty_rows(table: Table, read: list[int]) -> Iterator[str]:
    empty, counts = np.ones(table.n_rows, bool), []
    for j in read:
        missing = missing_in(table.column(j))
        if not (empty := empty & missing).any():
            return
        counts.append(missing.sum())
    n_empty = empty.sum()
    # Scattered missing values also meet in a row now and then.
    rates = (np.array(counts) - n_empty + 1) / (table.n_rows - n_empty + 1)
    if len(read) > 1 and n_empty > 20 * table.n_rows * rates.prod():
        yield (
            f"The table has empty rows ({n_empty}, from row {empty.argmax()} on), as lines of bare "
            "separators give, so some samples will be empty too. Drop them, for example with "
            "dropna(how='all')."
        )


def _totals(table: Table, corner: Corner, numbers: Corner) -> Iterator[str]:
    """A row that towers above the others, and is their sum or is called a total"""
    summed = set()
    for j, values in numbers.items():
        sizes = np.nan_to_num(np.abs(values, dtype=np.float64), posinf=0)
        if np.count_nonzero(sizes) < FEWEST_ROWS or sizes.max() > 1e150:
            continue
        row = int(sizes.argmax())
        if sizes[row] < 1.5 * np.partition(sizes, -2)[-2]:
            continue
        # It may be the sum from before the cells were rounded.
        rest = np.sum(values, where=sizes > 0, dtype=np.float64) - values[row]
        is_sum = abs(rest - values[row]) <= 1e-4 * sizes[row]
        # In the middle of a table, one column's sum can be chance.
        is_sure = row in summed or row == 0 or missing_in(values[row + 1 :]).all()
        summed.update([row] * bool(is_sum))
        texts = [k for k, cells in corner.items() if cells.dtype == object]
        own = table.take(np.array([row]))
        is_named = any(
            TOTAL.fullmatch(text) and np.sum(table.column(k) == text) == 1
            for k in texts
            for text in _texts(own.column(k))
        )
        if (is_sum and is_sure) or is_named:
            yield (
                f"Row {row} seems to hold totals, such as {values[row]} in column "
                f"{table.name(j)!r}, and would be learnt as an ordinary row. Drop it."
            )
            return


def _disguised(name: Any, values: Array) -> Iterator[str]:
    """Dates and codes that were read as whole numbers"""
    present = values[~missing_in(values)]
    if len(present) < FEWEST_ROWS or not 0 < present.min() <= present.max() < 10**14:
        return
    if (present[:CORNER] % 1).any():
        return
    low, high = int(present.min()), int(present.max())
    if len(str(low)) < len(str(high)) == 5 and POSTCODE.search(str(name)):
        yield (
            f"Column {name!r} holds postcodes as numbers, and {low} has lost its leading zero. "
            f"Read the file with dtype={{{name!r}: str}}."
        )
    for pattern, shift in (("%Y%m", 1), ("%Y%m%d", 100), ("%Y%m%d%H%M%S", 10**8)):
        if 190_001 <= low // shift < high // shift <= 210_012:
            whole = np.unique(present.astype(np.int64))
            months, days = whole // shift % 100, whole * 100 // shift % 100
            are_days = shift == 1 or ((days >= 1) & (days <= 31)).all()
            if len(whole) >= FEWEST_ROWS and are_days and np.isin(months, range(1, 13)).all():
                yield (
                    f"Column {name!r} holds dates as whole numbers, such as {low}, so their weeks "
                    "and seasons are hidden. Convert it, for example with pandas.to_datetime("
                    f"format={pattern!r}), or pass columns={{{name!r}: 'integer'}}."
                )
