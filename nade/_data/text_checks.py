"""Points out what a dirty file leaves in a column of text."""

import contextlib
import re
import unicodedata
from collections import defaultdict
from typing import Any

import numpy as np

from nade._utils.arrays import Array, Doubles

# Digits as they are grouped and cut off, by the options of read_csv that read them
_FRACTION = r"(\.\d*)?([eE][-+]?\d+)?"
NOTATIONS = {
    "": rf"\d+{_FRACTION}|\.\d+",
    "thousands=','": rf"(\d+|[1-9]\d?\d?(,\d{{3}})+){_FRACTION}",
    "decimal=','": r"\d+(,\d+)?",
    "decimal=',' and thousands='.'": r"(\d+|[1-9]\d?\d?(\.\d{3})+)(,\d+)?",
}
_GROUPED = r"\d{1,3}([\s'\u2019]\d{3})+([.,]\d+)?|\d\d?(,\d\d)+,\d{3}(\.\d+)?"
# With any sign, currency, brackets or per cent around them
NUMBER = re.compile(
    rf"\s*\(?[-+\u2212]?[$€£¥]?\s?[-+]?({'|'.join(NOTATIONS.values())}|{_GROUPED})"
    r"-?\s?[%$€£¥]?\)?\s*"
)
QUANTITY = re.compile(r"\s*[-+]?\d[\d.,]*\s?([^\d\s]{1,8})\s*")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?\s?([ap]m)?\s?(z|utc|[-+]\d\d:?\d\d)?"
_DAY = (
    rf"\d{{4}}-\d\d|\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}"
    rf"|\d{{1,2}}[- ]{_MONTH}[- ,]+\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}}"
)
TIME = re.compile(rf"\s*(({_DAY})([t ,]+{_CLOCK})?|(\d+ days? )?{_CLOCK})\s*", re.IGNORECASE)
# Of the cells, and of the different values
MOSTLY = 0.8
MOST_SIZES = 20  # "36 months" and "60 months" are labels


def is_number(text: str) -> bool:
    return bool(NUMBER.fullmatch(text))


def misdecoded(text: str) -> bool:
    """Whether it is UTF-8 that was read in a Western encoding of one byte a letter"""
    for encoding in () if text.isascii() else ("cp1252", "latin-1"):
        with contextlib.suppress(UnicodeError):
            return bool(text.encode(encoding).decode())
    return False


def complaint(name: Any, distinct: Array, counts: Doubles, values: Array) -> str | None:
    """A warning if a column of labels looks like unparsed numbers or times, or is misspelt"""
    labels = distinct.tolist()
    texts = [label for label in labels if isinstance(label, str)]
    is_time = np.array([isinstance(x, str) and bool(TIME.fullmatch(x)) for x in labels])
    is_numeric = np.array([not isinstance(x, str) or is_number(x) for x in labels])
    # Whole numbers with leading zeros are codes, and are right as text.
    are_codes = any(re.fullmatch(r"0\d+", text) for text in texts)
    for what, matches in (("dates or times", is_time), ("numbers", is_numeric & (not are_codes))):
        share = max(matches.mean(), counts[matches].sum() / counts.sum())
        if share >= MOSTLY and matches.sum() > 2 and texts:
            return _unparsed(name, values, distinct, matches, what)
    units = {(found := QUANTITY.fullmatch(text)) and found[1] for text in texts}
    if len(texts) > MOST_SIZES and len(units) == 1 and (unit := units.pop()):
        return (
            f"Column {name!r} holds numbers with a unit, such as {_cell(values, texts[0])}. Remove "
            f"it with str.removesuffix({unit!r}) and convert the rest, or {_keep(name)}."
        )
    for text in filter(misdecoded, texts):
        return (
            f"Column {name!r} holds {_cell(values, text)}, which is UTF-8 that was read in another "
            f"encoding. Read the file with encoding='utf-8', or {_keep(name)}."
        )
    return _twins(name, dict(zip(labels, counts.tolist(), strict=True)), values)


def _twins(name: Any, counts: dict[Any, float], values: Array) -> str | None:
    spellings = defaultdict(list)
    for label in counts:
        if isinstance(label, str):
            spellings[_trimmed(_visible(unicodedata.normalize("NFC", label)))].append(label)
    for alike in (group for group in spellings.values() if len(group) > 1):
        rare, usual = sorted(alike, key=counts.__getitem__)[:: len(alike) - 1]
        if _trimmed(rare) == _trimmed(usual):
            cause, remedy = "by case or spaces", "str.split().str.join(' ') and str.lower()"
        elif _trimmed(_visible(rare)) == _trimmed(_visible(usual)):
            hidden = next(c for c in rare + usual if not _visible(c))
            cause, remedy = "by a character that does not show", f"str.replace({hidden!r}, '')"
        else:
            cause, remedy = "in how an accent is stored", "str.normalize('NFC')"
        return (
            f"Column {name!r} holds {_cell(values, rare)} and also {usual!r}, which differ only "
            f"{cause}, and count as different labels. Clean them, for example with {remedy}, or "
            f"{_keep(name)}."
        )
    return None


def _trimmed(text: str) -> str:
    return " ".join(text.split()).casefold()


def _visible(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c for c in text if c.isprintable() or c.isspace())


def _unparsed(name: Any, values: Array, labels: Array, matches: Array, what: str) -> str:
    texts = [label for label in labels[matches].tolist() if isinstance(label, str)]
    tool = "pandas.to_numeric" if what == "numbers" else "pandas.to_datetime"
    example, remedy = _notation(texts) if what == "numbers" else (texts[0], None)
    if what != "numbers" and matches.all() and re.match(r"\s*\d\d?[-/.]\d", example):
        remedy = f"Convert it with {tool}, and say by dayfirst= whether the day comes first"
    odd = labels[~matches].tolist()
    if odd and remedy is None:
        others = f" and {len(odd) - 1} other such values" * (len(odd) > 1)
        found = f"holds {what}, but is text because of {_cell(values, odd[0])}{others}"
        remedy = f"Mend or blank those, for example with {tool}(errors='coerce')"
    else:
        found = f"holds {what} as text, such as {_cell(values, example)}"
        remedy = remedy or f"Convert it, for example with {tool}"
        if odd:
            remedy += f", with na_values= for {_cell(values, odd[0])} and its like"
    return f"Column {name!r} {found}. {remedy}, or {_keep(name)}."


def _notation(texts: list[str]) -> tuple[str, str | None]:
    """One of these numbers, and how to read them, unless to_numeric would read them rightly"""

    def strangers(pattern: str) -> list[str]:
        return [
            text for text in texts if not re.fullmatch(rf" *[-+]?({pattern}) *", text, re.ASCII)
        ]

    fitting = [option for option, pattern in NOTATIONS.items() if not strangers(pattern)]
    example = (strangers(NOTATIONS[""]) or strangers(r"\d+") or texts or [""])[0]
    if not fitting:
        digits = "".join(texts)
        marks = "".join(sorted(set(digits) - set("0123456789.-+eE")))
        return example, (
            f"pandas.to_numeric cannot read {repr(marks) if marks else 'a sign at the end'}: first "
            "rewrite the cells with str.replace, as digits with a decimal point and a leading minus"
        )
    if fitting[0] == "" and "." in example and len(fitting) == 3:
        return example, "If its points group thousands, read the file with thousands='.'"
    if fitting[0] == "":
        return example, None
    if fitting[:2] == ["thousands=','", "decimal=','"]:
        return example, "Read the file with thousands=',' or decimal=',', whichever its commas are"
    cause = "groups thousands" if fitting[0].startswith("thousands") else "has a decimal comma"
    return example, f"It {cause}: read the file with {fitting[0]}"


def _cell(values: Array, label: Any) -> str:
    return f"{label!r} (row {values.tolist().index(label)})"


def _keep(name: Any) -> str:
    return f"pass columns={{{name!r}: 'categorical'}} to keep them as labels"
