"""Sets of code points."""

from __future__ import annotations

import functools
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

END = 0x110000


class CharSet(NamedTuple):
    edges: tuple[int, ...] = ()  # the sorted code points at which membership changes

    @classmethod
    def between(cls, first: int, last: int) -> CharSet:
        return cls((first, last + 1))

    @classmethod
    def of_points(cls, points: Iterable[int]) -> CharSet:
        members = set(points)
        return cls(tuple(sorted(members ^ {point + 1 for point in members})))

    @classmethod
    def of(cls, characters: str) -> CharSet:
        return cls.of_points(map(ord, characters))

    def ranges(self) -> list[tuple[int, int]]:
        """Returns the members as half-open ranges."""
        return list(zip(self.edges[::2], self.edges[1::2], strict=True))

    def has(self, point: int) -> bool:
        return bisect_right(self.edges, point) % 2 == 1

    def __and__(self, other: CharSet) -> CharSet:
        small, large = (self, other.edges) if len(self.edges) < len(other.edges) else (other, self.edges)
        edges: list[int] = []
        for start, end in small.ranges():
            first = bisect_right(large, start)
            last = bisect_left(large, end)
            edges += (start,) * (first % 2) + large[first:last] + (end,) * (last % 2)
        return CharSet(tuple(edges))

    def __invert__(self) -> CharSet:
        edges = self.edges[1:] if self.edges[:1] == (0,) else (0, *self.edges)
        return CharSet(edges[:-1] if edges[-1:] == (END,) else (*edges, END))

    def __or__(self, other: CharSet) -> CharSet:
        return ~(~self & ~other)

    def __sub__(self, other: CharSet) -> CharSet:
        return self & ~other

    def __xor__(self, other: CharSet) -> CharSet:
        return CharSet(tuple(sorted(set(self.edges) ^ set(other.edges))))


ANY = CharSet((0, END))
ASCII = CharSet((0, 0x80))


def union(sets: Iterable[CharSet]) -> CharSet:
    distinct = {id(characters): characters for characters in sets}.values()
    return functools.reduce(operator.or_, sorted(distinct, key=lambda characters: len(characters.edges)), CharSet())
