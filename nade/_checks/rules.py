"""Finds the rules that the training rows keep, and which of them the samples break."""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np
from scipy.stats import betabinom

from nade._checks.fields import Field, printable
from nade._checks.formulas import formulas
from nade._data.values import OTHER
from nade._utils.arrays import Array, Indices, Mask

# A rule may have this share of exceptions among the training rows, and a set of values this share
# of rows whose value no other has.
EXCEPTIONS, LONE_VALUES = 0.005, 0.05
# So many training rows would have broken a rule, were its columns independent.
EVIDENCE = 12
MOST_PAIRED_KEYS, MOST_DECIMALS = 12, 6
FALSE_ALARMS = 0.01  # the chance that real rows are said to break any rule


class BrokenRule(NamedTuple):
    """A rule in words, and the shares of the rows that break it"""

    rule: str
    samples: float
    held_out: float


class Rule(NamedTuple):
    text: str
    breaks: Mask
    # Training rows that would break it had it been learnt without them
    n_fragile: int = 0


def broken_rules(fields: Sequence[Field], related: Sequence[Field]) -> tuple[int, list[BrokenRule]]:
    """How many rules there are, and those that samples break more often than real rows would.
    Rules between columns are sought among the ``related``."""
    parts = fields[0].parts
    n_samples, n_train, n_test = (part.stop - part.start for part in parts)
    rules = chain(
        *map(_own_rules, fields),
        _orders(related),
        _dependencies(related),
        (Rule(*found) for found in formulas(related, EXCEPTIONS)),
    )
    n_rules, suspects = 0, []
    for text, breaks, n_fragile in rules:
        drawn, known, held = (int(breaks[part].sum()) for part in parts)
        if known > EXCEPTIONS * n_train:
            continue
        n_rules += 1
        if drawn / n_samples > held / n_test:
            # The real rows leave a beta distribution for the rate at which they break it.
            real = min(known + n_fragile, n_train) + held
            chance = betabinom.sf(drawn - 1, n_samples, real + 1, n_train + n_test - real + 1)
            suspects.append((chance, BrokenRule(text, drawn / n_samples, held / n_test)))
    broken = [rule for chance, rule in suspects if chance * n_rules < FALSE_ALARMS]
    return n_rules, sorted(broken, key=lambda rule: rule.held_out - rule.samples)


def _own_rules(f: Field) -> Iterator[Rule]:
    name, values, missing = printable(f.name), f.values, np.isnan(f.values)
    distinct, counts = np.unique(f.train[~np.isnan(f.train)], return_counts=True)
    if counts.sum() == len(f.train):
        yield Rule(f"{name} is never missing", missing)
    if not len(distinct):
        yield Rule(f"{name} is always missing", ~missing)
        return
    if (n_lone := int(np.sum(counts == 1))) <= LONE_VALUES * counts.sum():
        marker = [f.labels.index(OTHER)] if f.labels else []
        new = ~missing & ~np.isin(values, [*distinct, *marker])
        yield Rule(f"{name} is one of its {len(distinct):,} training values", new, n_lone)
    if f.kind == "label":
        return
    low, high = distinct[[0, -1]]
    n_ends = int(np.sum(counts[[0, -1]] == 1))
    outside = (values < low) | (values > high)
    yield Rule(f"{name} lies from {f.show(low)} to {f.show(high)}", outside, n_ends)
    if f.kind == "number":
        for places in range(MOST_DECIMALS + 1):
            if not _finer(distinct, places).any():
                text = f"has at most {places} decimals" if places else "is a whole number"
                yield Rule(f"{name} {text}", _finer(values, places))
                break


def _finer(values: Array, places: int) -> Mask:
    return np.asarray(abs(values - values.round(places)) > 1e-13 * np.maximum(abs(values), 1))


def _orders(fields: Sequence[Field]) -> Iterator[Rule]:
    """One value is never above another, though their ranges overlap."""
    ordered = [f for f in fields if f.kind != "label"]
    for pair in combinations(ordered, 2):
        for a, b in (pair, pair[::-1]) if pair[0].kind == pair[1].kind else ():
            if (n_breaks := np.sum(a.train > b.train)) > EXCEPTIONS * len(a.train):
                continue
            both = ~np.isnan(a.train + b.train)
            by_chance = np.searchsorted(np.sort(b.train[both]), a.train[both]).sum()
            if by_chance >= EVIDENCE * (n_breaks + 1) * max(both.sum(), 1):
                yield Rule(f"{printable(a.name)} <= {printable(b.name)}", a.values > b.values)


def _dependencies(fields: Sequence[Field]) -> Iterator[Rule]:
    """One column fixes another, or else one of its values does, or two columns do together."""
    train = fields[0].parts.train
    n_values = {id(f): len(np.unique(f.train)) for f in fields}
    varied = [f for f in fields if n_values[id(f)] > 1]
    keys = [f for f in varied if n_values[id(f)] <= len(f.train) - EVIDENCE]
    # What each column's commonest value leaves to be explained
    unusual = {id(f): f.codes[train] != np.bincount(f.codes[train]).argmax() for f in varied}
    fixed: set[tuple[int, int]] = set()
    paired = [f for f in keys if f.kind == "label"][:MOST_PAIRED_KEYS]
    for key in chain(combinations(keys, 1), combinations(paired, 2)):
        groups = _Groups(key)
        names = " and ".join(printable(f.name) for f in key)
        for target in varied:
            if any(f is target or (id(f), id(target)) in fixed for f in key):
                continue
            if rule := groups.lookup(names, target, unusual[id(target)]):
                fixed.update([(id(key[0]), id(target))] if len(key) == 1 else [])
                yield rule
            elif len(key) == 1:
                yield from groups.implications(target)


class _Groups:
    """The rows that agree in some columns"""

    def __init__(self, key: tuple[Field, ...]) -> None:
        self.key, self.train = key, key[0].parts.train
        joint = np.ravel_multi_index([f.codes for f in key], [f.codes.max() + 1 for f in key])
        self.of: Indices = np.unique(joint, return_inverse=True)[1]
        self.sizes = np.bincount(self.of[self.train], minlength=self.of.max() + 1)
        self.order = self.train.start + np.argsort(self.of[self.train], kind="stable")
        self.repeats = np.diff(self.of[self.order]) == 0
        self.large = np.flatnonzero(self.sizes >= EVIDENCE)

    def _changes(self, target: Field) -> Indices:
        """The groups in which the target changes, once for each change"""
        changes = self.repeats & (np.diff(target.codes[self.order]) != 0)
        return np.asarray(self.of[self.order[1:][changes]])

    def lookup(self, names: str, target: Field, unusual: Mask) -> Rule | None:
        n_changes = len(self._changes(target))
        evidence = unusual[self.order[1:][self.repeats] - self.train.start].sum()
        if n_changes > 2 * EXCEPTIONS * len(unusual) or evidence < EVIDENCE * (n_changes + 1):
            return None
        width = target.codes.max() + 1
        pairs, counts = np.unique((self.of * width + target.codes)[self.train], return_counts=True)
        pairs = pairs[np.lexsort((-counts, pairs // width))]
        seen, first = np.unique(pairs // width, return_index=True)
        usual = np.full(len(self.sizes), -1)
        usual[seen] = pairs[first] % width
        breaks = (usual[self.of] >= 0) & (usual[self.of] != target.codes)
        if target.labels:  # the marker may stand for the right label
            breaks &= target.values != target.labels.index(OTHER)
        verb = "fixes" if len(self.key) == 1 else "fix"
        return Rule(f"{names} {verb} {printable(target.name)}", breaks)

    def implications(self, target: Field) -> Iterator[Rule]:
        if not len(self.large):
            return
        key = self.key[0]
        for group in np.setdiff1d(self.large, self._changes(target)):
            inside = self.of == group
            row = self.train.start + inside[self.train].argmax()
            differs = target.codes != target.codes[row]
            if self.sizes[group] * differs[self.train].mean() >= EVIDENCE:
                yield Rule(
                    f"where {printable(key.name)} is {key.show(key.values[row])}, "
                    f"{printable(target.name)} is {target.show(target.values[row])}",
                    inside & differs,
                )
