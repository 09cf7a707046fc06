"""A column of identifiers. It is not modelled, and samples get new ones in the same pattern.

A key is a numeral in a mixed radix: each place has its alphabet, and a fixed character is an
alphabet of one. So every format comes down to choosing different whole numbers.
"""

import math
import re
import string
from collections import Counter
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, Self

import numpy as np

from nade._columns.base import Survey
from nade._columns.kinds.ignored import Ignored
from nade._data.dtypes import core, family, is_labelled, numpy_dtype
from nade._utils.arrays import Array
from nade._utils.registry import stored

DIGITS, LOWER, UPPER = string.digits, string.ascii_lowercase, string.ascii_uppercase
# A character is part of the pattern only if so many different keys share it.
FEWEST_KEYS = 5
SPARSE = 0.01  # of its pattern: at most this share is real, if new keys may lie anywhere in it


@stored("KeyPattern")
@dataclass(frozen=True)
class Pattern:
    prefix: str
    alphabets: tuple[str, ...]  # of which the first varies
    suffix: str = ""
    padded: bool = True  # or else it has no leading zeros

    @property
    def size(self) -> int:
        return math.prod(map(len, self.alphabets))

    def number(self, body: str) -> int:
        number = 0
        for character, alphabet in zip(body, self.alphabets, strict=True):
            number = number * len(alphabet) + alphabet.index(character)
        return number

    def spell(self, numbers: Array) -> Array:
        """Python's integers as text. Those beyond the pattern get more of its first place."""
        if set(self.alphabets) == {DIGITS}:
            form = f"0{len(self.alphabets)}" if self.padded else ""
            return np.array([f"{self.prefix}{n:{form}}{self.suffix}" for n in numbers], object)
        alphabets, size, largest = list(self.alphabets), self.size, numbers.max()
        while size <= largest:
            alphabets.insert(0, alphabets[0])
            size *= len(alphabets[0])
        characters = np.empty((len(numbers), len(alphabets)), "U1")
        while alphabets:
            # As many places at once as an int64 holds, to spare arithmetic on Python's integers
            sizes = np.cumprod([len(alphabet) for alphabet in alphabets[::-1]], dtype=object)
            n_places = int(np.sum(sizes < 2**63))
            numbers, word = numbers // sizes[n_places - 1], numbers % sizes[n_places - 1]
            word = word.astype(np.int64)
            for _ in range(n_places):
                letters = np.array([*alphabets.pop()])
                word, place = np.divmod(word, len(letters))
                characters[:, len(alphabets)] = letters[place]
        bodies = characters.view(f"U{characters.shape[1]}")[:, 0].astype(object)
        return np.asarray(self.prefix + bodies + self.suffix)


@stored("columns.key")
@dataclass(frozen=True)
class Key(Ignored):
    """It holds no real key, only an arithmetic progression that passes through none."""

    pattern: Pattern = Pattern("", (DIGITS,))
    is_text: bool = True
    first: int = 0
    stride: int = 1  # 1 if they lie above all the real keys
    is_counter: bool = False  # whether they come in order
    lowest: int = 0  # of the numbers that are as long as the real keys
    is_sparse: bool = False
    beyond: int = 0  # from here on, numbers are longer than any real key

    kind = "key"

    @classmethod
    def infer(cls, survey: Survey) -> Self:
        keys = survey.distinct.tolist()
        is_text = any(isinstance(key, str) for key in keys)
        if not keys or not (is_text or all(_is_whole(key) for key in keys)):
            raise ValueError(
                f"Column {survey.name!r} is declared a key, so it must hold text or whole numbers. "
                "Convert it, or declare it 'ignore'."
            )
        texts = [str(key) for key in keys] if is_text else [str(max(int(k), 0)) for k in keys]
        pattern, numbers = _counted(texts, is_text) or _lettered(texts)
        column = cls.named(survey.name)
        column = replace(column, pattern=pattern, is_text=is_text).stored_as(
            survey.name, survey.dtype
        )
        size, width = min(pattern.size, column._limit), len(pattern.alphabets)
        lowest = 0 if pattern.padded else 10 ** (len(str(min(numbers))) - 1)
        spread = max(numbers) - min(numbers) * (len(numbers) >= FEWEST_KEYS)
        is_counter = spread * SPARSE <= len(numbers) and set(pattern.alphabets) == {DIGITS}
        # A round number, so that it does not give the last real key away
        unit = 10 ** (len(str(spread + 10)) - 1)
        first, stride = (max(numbers) // unit + 1) * unit, 1
        # A stride must leave more room than there is above.
        longest = 0 if is_counter else (size - lowest) // max(size - first, 1)
        if free := _free_residue(numbers, longest):
            residue, stride = free
            first = lowest + (residue - lowest) % stride
        extra = max(map(len, texts)) - len(pattern.prefix + pattern.suffix) - width
        return replace(
            column,
            first=first,
            stride=stride,
            is_counter=is_counter,
            lowest=lowest,
            is_sparse=len(numbers) <= SPARSE * (size - lowest),
            beyond=pattern.size * len(pattern.alphabets[0]) ** extra,
        )

    def stored_as(self, name: Any, dtype: Any) -> Self:
        """A dtype of labels lists the real keys, so it gives way to the labels' own."""
        if is_labelled(dtype):
            dtype = dtype[2] if isinstance(dtype, tuple) else _without_dictionary(dtype)
        return replace(self, name=name, dtype=self.dtype if dtype is None else dtype)

    @property
    def summary(self) -> str:
        return f"such as {self.draw(range(1), 1, 0).tolist()[0]!r}"

    def draw(self, which: range, n_keys: int, seed: int) -> Array:
        """Some of the ``n_keys`` different keys that this seed gives"""
        places = np.arange(which.start, which.stop).astype(object)
        end = min(self.pattern.size, self._limit)
        room = -((self.first - end) // self.stride)
        if self.is_counter:
            numbers, largest = self.first + places, self.first + n_keys - 1
        elif n_keys <= room:
            numbers, largest = self.first + self.stride * _shuffled(places, room, seed), end - 1
        elif self.is_sparse and n_keys <= end - self.lowest:
            numbers, largest = self.lowest + _shuffled(places, end - self.lowest, seed), end - 1
        else:
            numbers, largest = self.beyond + places, self.beyond + n_keys - 1
        if largest >= self._limit:
            raise ValueError(
                f"The dtype of column {self.name!r}, {self.dtype}, has no room for {n_keys:,} new "
                "keys. Draw fewer rows, or fit on a wider dtype."
            )
        if self.is_text:
            return self.pattern.spell(numbers)
        return np.asarray(numbers, np.int64 if largest < 2**63 else np.uint64)

    @property
    def _limit(self) -> Any:
        """The dtype holds every whole number below this."""
        if self.is_text:
            return math.inf
        if family(self.dtype) == "decimal":
            precision, scale = core(self.dtype).arguments[:2]
            return min(10 ** (precision - scale), 2**53)
        own: Any = np.dtype(np.int64) if self.dtype == "object" else numpy_dtype(self.dtype)
        return 2 ** (np.finfo(own).nmant + 1) if own.kind == "f" else int(np.iinfo(own).max) + 1


def _is_whole(key: Any) -> bool:
    return type(key) in (int, float) and key % 1 == 0


def _without_dictionary(dtype: Any) -> Any:
    if dtype.name == "dictionary":
        return dtype.arguments[0]
    return replace(dtype, arguments=(_without_dictionary(dtype.arguments[0]), *dtype.arguments[1:]))


def _affixes(texts: list[str]) -> tuple[str, str]:
    if len(texts) < FEWEST_KEYS:
        return "", ""
    prefix = _shared_start(texts)
    return prefix, _shared_start([text[len(prefix) :][::-1] for text in texts])[::-1]


def _shared_start(texts: list[str]) -> str:
    pairs = zip(min(texts), max(texts), strict=False)
    return "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _counted(texts: list[str], is_text: bool) -> tuple[Pattern, list[int]] | None:
    """If each is a decimal number between the same two affixes"""
    prefix, suffix = _affixes(texts)
    prefix, suffix = prefix.rstrip(DIGITS), suffix.lstrip(DIGITS)
    bodies = [text[len(prefix) : len(text) - len(suffix)] for text in texts]
    if not all(body.isascii() and body.isdigit() for body in bodies):
        return None
    padded = is_text and any(len(body) > 1 and body[0] == "0" for body in bodies)
    return Pattern(prefix, (DIGITS,) * max(map(len, bodies)), suffix, padded), [*map(int, bodies)]


def _lettered(texts: list[str]) -> tuple[Pattern, list[int]]:
    """The commonest arrangement of punctuation, with the classes of character between it"""
    shapes = [re.sub(r"[^\W_]", "x", text) for text in texts]
    shape = Counter(filter(None, shapes)).most_common(1)[0][0] if any(shapes) else ""
    alike = [text for text, own in zip(texts, shapes, strict=True) if own == shape]
    places = [Counter(characters) for characters in zip(*alike, strict=True)]
    is_open = [
        m == "x" and min(p.values()) < FEWEST_KEYS for m, p in zip(shape, places, strict=True)
    ]
    letters = {c for place in places if len(place) > 1 or len(alike) == 1 for c in place}
    n_letters = 6 if letters <= set(string.hexdigits) else 26
    classes = (
        (DIGITS, str.isdigit),
        (UPPER[:n_letters], str.isupper),
        (LOWER[:n_letters], _is_lower),
    )
    alphabets = [
        "".join(members for members, test in classes if any(map(test, place)))
        if is_free
        else "".join(sorted(place))
        for place, is_free in zip(places, is_open, strict=True)
    ]
    start = next((k for k, alphabet in enumerate(alphabets) if len(alphabet) > 1), None)
    if start is None:  # nothing but punctuation
        return Pattern("", (DIGITS,) * max(1, *map(len, texts))), [0]
    pattern = Pattern("".join(alphabets[:start]), tuple(alphabets[start:]))
    # A key with a character from beyond the alphabets can never be drawn.
    within = re.compile("".join(f"[{re.escape(alphabet)}]" for alphabet in alphabets))
    return pattern, [pattern.number(t[start:]) for t in alike if within.fullmatch(t)] or [0]


def _is_lower(character: str) -> bool:
    return not (character.isdigit() or character.isupper())


def _free_residue(numbers: list[int], largest: int) -> tuple[int, int] | None:
    """A residue that none of the numbers has, and its modulus, unless that would pass ``largest``.
    Of m residues, n random numbers leave about m exp(-n / m), so m is near n / log n."""
    wide = np.array(numbers, np.int64 if max(numbers) < 2**63 else object)
    modulus = max(3, int(len(numbers) / math.log(len(numbers) + 1)))
    while modulus <= largest:
        # One that shared a factor with a radix would fix the last places.
        if math.gcd(modulus, 2 * 3 * 5 * 13 * 31) == 1:
            counts = np.bincount((wide % modulus).astype(np.intp), minlength=modulus)
            if not counts.all():
                return int(counts.argmin()), modulus
            modulus += modulus // 20
        modulus += 1
    return None


def _shuffled(places: Array, size: int, seed: int) -> Array:
    """A permutation of range(size), a k + b modulo size, at these places"""
    rng = np.random.default_rng(seed)
    a, b = (int.from_bytes(rng.bytes(size.bit_length() // 8 + 8)) % size for _ in range(2))
    while math.gcd(a, size) > 1:
        a += 1
    return np.asarray((a * places + b) % size)
