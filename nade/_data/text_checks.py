"""Points out what a dirty file leaves in a column of text."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from nade._utils.arrays import Array, Doubles

# With any sign, currency, grouping of thousands, decimal mark, exponent or per cent
NUMBER = re.compile(
    r"\s*\(?[-+\u2212]?[$€£¥]?\s?[-+]?(\d[\d,.'\s]*|\.\d+)([eE][-+]?\d+)?\s?[%€]?\)?\s*"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?\s?([ap]m)?\s?(z|utc|[-+]\d\d:?\d\d)?"
_DAY = (
    rf"\d{{4}}-\d\d|\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|\d{{1,2}}[- ]{_MONTH}[- ,]+\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}}"
)
TIME = re.compile(rf"\s*(({_DAY})([t ,]+{_CLOCK})?|(\d+ days? )?{_CLOCK})\s*", re.IGNORECASE)
# Of the cells, and of the different values
MOSTLY = 0.8


def complaint(name: Any, distinct: Array, counts: Doubles, values: Array) -> str | None:
    """About a column of objects that is to be read as labels"""
    labels = distinct.tolist()
    if len(labels) > 2:
        is_time = [isinstance(x, str) and bool(TIME.fullmatch(x)) for x in labels]
        is_number = [not isinstance(x, str) or bool(NUMBER.fullmatch(x)) for x in labels]
        for what, matches, tool in (
            ("dates or times", np.array(is_time), "to_datetime"),
            ("numbers", np.array(is_number), "to_numeric"),
        ):
            share = max(matches.mean(), counts[matches].sum() / counts.sum())
            if share >= MOSTLY and matches.sum() > 2 and any(isinstance(x, str) for x in labels):
                return _unparsed(name, values, distinct, matches, what, tool)
    spellings = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            spellings[" ".join(label.split()).casefold()].append(label)
    for alike in (group for group in spellings.values() if len(group) > 1):
        rare, usual = sorted(alike, key=lambda x: counts[labels.index(x)])[:: len(alike) - 1]
        return (
            f"Column {name!r} holds {_cell(values, rare)} and also {usual!r}, which differ only by "
            "case or spaces, and count as different labels. Clean them, for example with "
            f"str.strip and str.lower, or {_keep(name)}."
        )
    return None


def _unparsed(name: Any, values: Array, labels: Array, matches: Array, what: str, tool: str) -> str:
    if matches.all():
        example = next(label for label in labels if isinstance(label, str))
        found = f"holds {what} as text, such as {_cell(values, example)}"
        remedy = f"Convert it, for example with pandas.{tool}"
    else:
        odd = labels[~matches].tolist()
        others = f" and {len(odd) - 1} other such values" * (len(odd) > 1)
        found = f"holds {what}, but is text because of {_cell(values, odd[0])}{others}"
        remedy = f"Mend or blank those, for example with pandas.{tool}(errors='coerce')"
    return f"Column {name!r} {found}. {remedy}, or {_keep(name)}."


def _cell(values: Array, label: Any) -> str:
    return f"{label!r} (row {values.tolist().index(label)})"


def _keep(name: Any) -> str:
    return f"pass columns={{{name!r}: 'categorical'}} to keep them as labels"
