"""The engine's tables for the normal forms, made from Python's own.

Unicode never changes how an assigned character normalizes, so an older version is a subset of any later one.
"""

from __future__ import annotations

import functools
import os
import unicodedata
from typing import Literal

from fastbpe import _core
from fastbpe._compile import table_cache
from fastbpe._util import folders

Form = Literal["NFC", "NFKC", "NFD", "NFKD"]
_Tables = tuple[dict[int, int], set[int], set[int], dict[int, list[int]], dict[int, list[int]]]
_HANGUL_VOWELS_AND_TRAILS = {*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)}


def _affected(python_unicode: bool) -> list[str]:
    """Returns the characters that have a decomposition or a combining class."""
    if python_unicode:
        characters = map(chr, [*range(0xAC00), *range(0xD7A4, 0x30000)])  # Hangul syllables need no table
        return [c for c in characters if unicodedata.combining(c) or unicodedata.decomposition(c)]
    with open(os.path.join(folders.PACKAGE_DATA, "unicode_9_normalized.txt"), encoding="ascii") as file:
        runs = [[int(number, 16) for number in run.split(":")] for run in file.read().partition("\n")[2].split()]
    return [chr(point) for start, size in runs for point in range(start, start + size)]


def _tables(form: Form, python_unicode: bool) -> _Tables:
    combining: dict[int, int] = {}
    decompositions: dict[int, list[int]] = {}
    compositions: dict[int, list[int]] = {}
    changing = set()
    seconds = set(_HANGUL_VOWELS_AND_TRAILS)
    for character in _affected(python_unicode):
        point = ord(character)
        parts = unicodedata.decomposition(character).split()
        if value := unicodedata.combining(character):
            combining[point] = value
        decomposed = unicodedata.normalize("NFKD" if "K" in form else "NFD", character)
        if decomposed != character:
            decompositions[point] = list(map(ord, decomposed))
        if unicodedata.normalize(form, character) != character:
            changing.add(point)
        if len(parts) == 2 and parts[0][0] != "<" and unicodedata.is_normalized("NFC", character):
            compositions.setdefault(int(parts[0], 16), []).extend((int(parts[1], 16), point))
            seconds.add(int(parts[1], 16))
    if form.endswith("D"):
        syllables = {point: list(map(ord, unicodedata.normalize(form, chr(point)))) for point in range(0xAC00, 0xD7A4)}
        compositions = {}
        seconds = set()
        decompositions = decompositions | syllables
        changing |= syllables.keys()
    dependent = seconds | combining.keys()
    start_dependent = {point for point, parts in decompositions.items() if parts[0] in dependent}
    changing |= seconds | start_dependent
    return combining, changing, dependent | start_dependent, decompositions, compositions


@functools.cache
def step_for(form: Form, python_unicode: bool, store: bool = False) -> _core.UnicodeFormStep:
    """With `store`, the table cache is used."""
    key = ascii((form, python_unicode and unicodedata.unidata_version)).encode()
    tables = table_cache.remembered(table_cache.NORMALIZER, key, lambda: _tables(form, python_unicode), store)
    return _core.UnicodeFormStep(*tables)
