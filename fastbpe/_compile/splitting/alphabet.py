"""Reduces the code points to the few classes that a pattern can tell apart.

An automaton reads one class for each byte of UTF-8. A character's first byte has the class of the character, and the
64 continuation bytes count as extra points after the last code point.
"""

from __future__ import annotations

import itertools
import operator
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from fastbpe._compile.splitting.charsets import END, CharSet, union

CONTINUATIONS = CharSet((END, END + 64))
Key = TypeVar("Key", bound=Hashable)


class Alphabet(NamedTuple):
    starts: tuple[int, ...]  # of ranges of points
    classes: tuple[int, ...]  # for each range

    def class_of(self, point: int) -> int:
        return self.classes[bisect_right(self.starts, point) - 1]

    def examples(self) -> list[int]:
        """Returns a point of each class."""
        firsts = dict(zip(reversed(self.classes), reversed(self.starts), strict=True))
        return [firsts[number] for number in range(len(firsts))]


def numbered(runs: Iterable[tuple[int, Key]]) -> tuple[Alphabet, list[Key]]:
    """Makes an alphabet from ranges that each have a key.

    Equal keys make a class, and the keys are returned in that order.
    """
    numbers: dict[Key, int] = {}
    starts: list[int] = []
    classes: list[int] = []
    last = -1
    for start, key in runs:
        number = numbers.setdefault(key, len(numbers))
        if number != last:
            starts.append(start)
            last = number
            classes.append(last)
    return Alphabet(tuple(starts), tuple(classes)), list(numbers)


def alphabet_for(sets: Sequence[CharSet]) -> Alphabet:
    changes = {0: 0}
    for index, characters in enumerate([*sets, CONTINUATIONS]):
        bit = 1 << index
        for edge in characters.edges:
            changes[edge] = changes.get(edge, 0) | bit
    starts = sorted(changes)[:-1]
    memberships = itertools.accumulate((changes[start] for start in starts), operator.xor)
    alphabet, _ = numbered(zip(starts, memberships, strict=True))
    return alphabet


def joint(first: Alphabet, second: Alphabet) -> tuple[Alphabet, list[tuple[int, int]]]:
    """Returns an alphabet that tells apart whatever either does, and each of its classes in the two."""
    ones, twos = (dict(zip(*alphabet, strict=True)) for alphabet in (first, second))
    pair = (0, 0)
    ranges = []
    for start in sorted(ones.keys() | twos):
        pair = (ones.get(start, pair[0]), twos.get(start, pair[1]))
        ranges.append((start, pair))
    return numbered(ranges)


def points_of_bytes(values: CharSet) -> CharSet:
    """Returns the points that an automaton reads at those bytes."""
    sets = [values & CharSet((0, 0x80))]
    # The first lead byte of each length, the bits that follow it, and the code points of that length.
    for lead, bits, points in ((0xC0, 6, (0x80, 0x800)), (0xE0, 12, (0x800, 0x10000)), (0xF0, 18, (0x10000, END))):
        leads = values & CharSet((lead, 0x100))
        sets.append(CharSet(tuple(edge - lead << bits for edge in leads.edges)) & CharSet(points))
    return union(sets) ^ CharSet(tuple(edge - 0x80 + END for edge in (values & CharSet((0x80, 0xC0))).edges))
