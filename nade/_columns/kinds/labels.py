"""Binary and categorical columns. A variable is the index of a label."""

import contextlib
import math
import unicodedata
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nade._columns.base import Coding, Column, Survey, fewest_rows, refuse_infinity, unseen_score
from nade._data.dtypes import is_labelled, numpy_dtype
from nade._data.values import (
    LARGEST_INTEGER,
    OTHER,
    as_label,
    from_list,
    missing_in,
)
from nade._networks.heads import Head, Softmax
from nade._utils.arrays import Array, Doubles, Indices, Mask
from nade._utils.cached import cached_property
from nade._utils.registry import stored


@stored("columns.categorical")
@dataclass(frozen=True)
class Categorical(Column):
    """``scale`` is its head, where that has a rule."""

    pooled: bool = False  # whether the last label stands for all rare and new ones

    kind = "categorical"

    @classmethod
    def infer(cls, survey: Survey) -> Self:
        name, distinct = survey.name, survey.distinct
        if distinct.dtype.kind in "mM" and len(distinct):
            raise ValueError(
                f"Column {name!r} holds dates or times, which cannot be labels. Convert it to text "
                "or to a categorical dtype, or leave its kind to be inferred."
            )
        labels, counts = tuple(distinct.tolist()), survey.counts
        rare = rare_labels(survey)
        if pooled := bool(rare.any()):
            labels = (*distinct[~rare].tolist(), OTHER)
            counts = np.append(counts[~rare], counts[rare].sum())
        if distinct.dtype.kind == "f" and are_whole(distinct):
            labels = tuple(map(int, labels))
        commonest = labels[int(counts.argmax())] if labels else None
        labels = cls._completed(name, labels, survey.n_missing > 0)
        typical = labels.index(commonest) if labels else 0
        score = unseen_score(survey.n_rows, len(labels))
        column = cls(
            name, survey.dtype, labels, survey.n_missing > 0, float(typical), score, pooled=pooled
        )
        if survey.bounds != (None, None) and not column.keeps_bounds(*survey.bounds):
            raise ValueError(
                f"Column {name!r} has the labels {column.summary}, which are not all numbers "
                f"within its bounds {survey.bounds}."
            )
        return column

    @staticmethod
    def _completed(name: Any, labels: tuple[Any, ...], missing: bool) -> tuple[Any, ...]:
        return labels

    @property
    def keys(self) -> Doubles:
        return self.outcomes[: len(self.labels) - self.pooled]

    @property
    def summary(self) -> str:
        shown = ", ".join(map(repr, self.labels[:5]))
        return shown if len(self.labels) <= 5 else f"{shown}, ... ({len(self.labels)} labels)"

    def heads(self, first_variable: int) -> list[Head | None]:
        return [self.scale or Softmax(self.n_outcomes, self.missing)]

    @property
    def coding(self) -> Coding:
        n_labels, codes = len(self.labels), self._codes
        numbers = {float(x) for x in codes if not isinstance(x, str) and float(x) == x}
        other, missing = n_labels - 1 if self.pooled else -1, n_labels if self.missing else -1
        return Coding(((0, 0),), self.typical, tuple(sorted(numbers)), codes, other, missing)

    def vetted(self, values: Array) -> Array:
        if values.dtype.kind in "mM":
            if not missing_in(values).all():
                raise ValueError(f"Column {self.name!r} is {self.kind}, but holds dates or times.")
            return np.full(len(values), np.nan)
        refuse_infinity(self.name, values)
        exact = values.dtype == object or (values.dtype.kind in "iu" and self._needs_objects)
        return values.astype(object if exact else np.float64, copy=False)

    def decode(self, variables: Array) -> Array:
        return self._outcomes[variables[:, 0].astype(np.intp)]

    def one_value(self, value: Any) -> Array:
        with contextlib.suppress(TypeError):
            if (values := from_list([value], self.name)).dtype.kind not in "mM":
                return values
        return from_list([as_label(value)], self.name)

    def tally(self, variables: Array, owners: Indices, weights: Doubles, n_owners: int) -> Doubles:
        places = owners * self.n_outcomes + variables[:, 0].astype(np.intp)
        sums = np.bincount(places, weights, n_owners * self.n_outcomes)
        return sums.reshape(n_owners, -1).astype(np.float64, copy=False)

    def guess(self, tally: Doubles) -> Doubles:
        return np.asarray(tally.argmax(axis=1)[:, None], np.float64)

    @cached_property
    def _outcomes(self) -> Array:
        """The labels and any missing value, which must not turn booleans beside it into floats"""
        truths = self.dtype == "object" or numpy_dtype(self.dtype) == np.bool_
        if self._needs_objects or (self.missing and truths):
            return np.array([*self.labels, None], object)
        return np.array([*self.labels, *[np.nan] * self.missing])

    @cached_property
    def _needs_objects(self) -> bool:
        return not self.labels or any(
            isinstance(label, str) or (isinstance(label, int) and abs(label) >= LARGEST_INTEGER)
            for label in self.labels
        )

    @cached_property
    def _codes(self) -> dict[Any, int]:
        """One reader gives True or 7 where another gives "True" or "7", so each finds the other."""
        own = {label: code for code, label in enumerate(self.labels)}
        return {other: code for label, code in own.items() for other in _respelled(label)} | own


@stored("columns.binary")
@dataclass(frozen=True)
class Binary(Categorical):
    kind = "binary"

    @classmethod
    def of_bits(cls, name: Any, dtype: Any, low: int, typical: bool, n_rows: int) -> Self:
        return cls(name, dtype, (low, 1), False, float(typical), unseen_score(n_rows, 2))

    @staticmethod
    def _completed(name: Any, labels: tuple[Any, ...], missing: bool) -> tuple[Any, ...]:
        if missing:
            raise ValueError(
                f"Column {name!r} has a missing value (NaN), so it cannot be binary. Fill it "
                "in, or let the column be categorical, without binarize."
            )
        for pair in ((0, 1), (-1, 1)):
            if set(labels) <= set(pair):
                return (False, True) if isinstance(labels[0], bool) else pair
        if len(labels) != 2:
            odd = next((label for label in labels if label not in (0, 1)), labels[0])
            raise ValueError(
                f"Column {name!r} is not binary: it has {len(labels)} different values, among them "
                f"{odd!r}. Pass binarize=, or give it another kind in columns=."
            )
        return labels

    @property
    def is_numeric_binary(self) -> bool:
        return self.labels in ((0, 1), (-1, 1))

    def heads(self, first_variable: int) -> list[Head | None]:
        return [self.scale]


def rare_labels(survey: Survey) -> Mask:
    """The texts that a model must not keep. A declared kind, or a categorical dtype, keeps all."""
    if survey.declared or is_labelled(survey.dtype) or survey.distinct.dtype != object:
        return np.zeros(len(survey.distinct), bool)
    is_text = np.array([isinstance(label, str) for label in survey.distinct], bool)
    rare: Mask = (survey.counts < fewest_rows(survey.n_rows)) & is_text.any()
    rare |= rare.any() & (survey.distinct == OTHER)
    return rare


def are_whole(distinct: Array) -> bool:
    numbers = distinct.astype(np.float64)
    return bool(np.all((numbers == np.round(numbers)) & (np.abs(numbers) < LARGEST_INTEGER)))


def _respelled(label: Any) -> list[Any]:
    """The texts that Python prints for a number, or the number that it prints as a text, or a
    text with its accents stored the other way"""
    if not isinstance(label, str):
        kinds = [float, int, bool] if math.isfinite(label) else []
        return [str(kind(label)) for kind in kinds if kind(label) == label]
    for parse in ({"True": True, "False": False}.__getitem__, int, float):
        with contextlib.suppress(KeyError, ValueError):
            if str(number := parse(label)) == label:
                return [number]
    return [] if label.isascii() else [unicodedata.normalize(f, label) for f in ("NFC", "NFD")]
