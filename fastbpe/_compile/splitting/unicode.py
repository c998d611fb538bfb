"""The Unicode properties that a pattern can name, in the versions that the references have.

tools/make_unicode_properties.py writes the two tables.
"""

from __future__ import annotations

import functools
import itertools
import os
from bisect import bisect_left

from fastbpe._compile.splitting.charsets import CharSet, union
from fastbpe._util import folders

PROPERTIES = "unicode_properties.txt"  # Unicode 16, as in the regex engines of tiktoken and tokenizers
TOKENIZERS_SETS = "tokenizers_sets.txt"  # the other versions that are built into tokenizers
_PREFIXES = {"generalcategory": "gc", "script": "sc", "scriptextensions": "scx"}


@functools.cache
def table(file: str) -> dict[str, str]:
    with open(os.path.join(folders.PACKAGE_DATA, file), encoding="ascii") as lines:
        rows = [line.split("\t") for line in lines if not line.startswith("#")]
    return {name: content for names, content in rows for name in names.split()}


@functools.cache
def lookup(file: str, name: str) -> CharSet:
    return CharSet(tuple(itertools.accumulate(map(int, table(file)[name].split()))))


def loose(name: str) -> str:
    return name.lower().replace(" ", "").replace("_", "").replace("-", "")


def property_named(name: str) -> CharSet:
    """Raises KeyError for a name that is no property."""
    kind, separator, value = loose(name).replace(":", "=").rpartition("=")
    if separator:
        keys = [f"{_PREFIXES.get(kind, kind)}={value}"]
    else:
        values = value, value.removeprefix("is")
        keys = [key for bare in values for key in (f"gc={bare}", f"sc={bare}", bare)]
        keys += [f"block={value}", f"block={value.removeprefix('in')}"]
    return lookup(PROPERTIES, next((key for key in keys if key in table(PROPERTIES)), ""))


def white_space() -> CharSet:
    return property_named("White_Space")


@functools.cache
def word_characters(joiners: bool = True) -> CharSet:
    parts = [property_named(name) for name in ("Alphabetic", "M", "Nd", "Pc")]
    return union([*parts, CharSet.of("\u200c\u200d" * joiners)])


@functools.cache
def _case_variants() -> tuple[list[int], list[list[int]]]:
    """Returns the code points that simple case folding makes equal to others, in order, and each one's group."""
    groups = [list(map(int, group.split())) for group in table(PROPERTIES)["case_groups"].split(",")]
    group_of = dict(sorted((point, group) for group in groups for point in group))
    return list(group_of), list(group_of.values())


@functools.lru_cache(maxsize=256)
def in_any_case(characters: CharSet) -> CharSet:
    """Returns the set with all that simple case folding makes equal to its members."""
    points, groups = _case_variants()
    members: set[int] = set()
    variants: set[int] = set()
    for start, end in characters.ranges():
        inside = slice(bisect_left(points, start), bisect_left(points, end))
        members.update(points[inside])
        variants.update(*groups[inside])
    return characters | CharSet.of_points(variants - members)
