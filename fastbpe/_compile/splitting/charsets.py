"""Sets of code points, and the Unicode 16 properties that a pattern can name."""

from __future__ import annotations

import functools
import itertools
import operator
from array import array
from collections.abc import Callable, Iterable
from pathlib import Path

import regex

END = 0x110000


class CharSet:
    """Held as the sorted code points at which membership changes."""

    def __init__(self, edges: Iterable[int] = ()) -> None:
        self.edges = tuple(edges)

    @classmethod
    def between(cls, first: int, last: int) -> CharSet:
        return cls((first, last + 1))

    @classmethod
    def of(cls, characters: Iterable[str]) -> CharSet:
        points = set(map(ord, characters))
        return cls(sorted(points ^ {point + 1 for point in points}))

    def ranges(self) -> list[tuple[int, int]]:
        """Half-open."""
        return list(zip(self.edges[::2], self.edges[1::2], strict=True))

    def _combine(self, other: CharSet, keep: Callable[[bool, bool], bool]) -> CharSet:
        mine, theirs = set(self.edges), set(other.edges)
        edges: list[int] = []
        in_mine = in_theirs = False
        for edge in sorted(mine | theirs):
            in_mine ^= edge in mine
            in_theirs ^= edge in theirs
            if keep(in_mine, in_theirs) != len(edges) % 2:
                edges.append(edge)
        return CharSet(edges)

    def __or__(self, other: CharSet) -> CharSet:
        return self._combine(other, operator.or_)

    def __and__(self, other: CharSet) -> CharSet:
        return self._combine(other, operator.and_)

    def __xor__(self, other: CharSet) -> CharSet:
        return self._combine(other, operator.xor)

    def __sub__(self, other: CharSet) -> CharSet:
        return self._combine(other, operator.gt)

    def __invert__(self) -> CharSet:
        return self ^ ANY


ANY = CharSet((0, END))

_CATEGORY_NAMES = {
    "letter": "l", "casedletter": "lc", "uppercaseletter": "lu", "lowercaseletter": "ll", "titlecaseletter": "lt",
    "modifierletter": "lm", "otherletter": "lo", "mark": "m", "combiningmark": "m", "nonspacingmark": "mn",
    "spacingmark": "mc", "enclosingmark": "me", "number": "n", "decimalnumber": "nd", "digit": "nd",
    "letternumber": "nl", "othernumber": "no", "punctuation": "p", "punct": "p", "connectorpunctuation": "pc",
    "dashpunctuation": "pd", "openpunctuation": "ps", "closepunctuation": "pe", "initialpunctuation": "pi",
    "finalpunctuation": "pf", "otherpunctuation": "po", "symbol": "s", "mathsymbol": "sm", "currencysymbol": "sc",
    "modifiersymbol": "sk", "othersymbol": "so", "separator": "z", "spaceseparator": "zs", "lineseparator": "zl",
    "paragraphseparator": "zp", "other": "c", "control": "cc", "cntrl": "cc", "format": "cf", "privateuse": "co",
    "unassigned": "cn",
}  # fmt: skip


@functools.cache
def _categories() -> dict[str, CharSet]:
    table = Path(__file__).parents[2] / "data" / "unicode_categories.txt"
    runs = [run.split(":") for run in table.read_text().partition("\n")[2].split()]
    edges: dict[str, set[int]] = {}
    for (start, category), (end, _) in itertools.pairwise([*runs, [f"{END:x}", ""]]):
        names = [category, category[0]] + ["LC"] * (category in ("Lu", "Ll", "Lt"))
        for name in names:
            edges.setdefault(name.lower(), set()).symmetric_difference_update((int(start, 16), int(end, 16)))
    return {name: CharSet(sorted(points)) for name, points in edges.items()}


def _matching(atom: str) -> CharSet:
    """What the `regex` package, with whichever Unicode version it has, matches."""
    everything = array("I", range(END)).tobytes().decode("utf-32-le", "surrogatepass")
    return CharSet(edge for match in regex.finditer(f"{atom}+", everything) for edge in match.span())


@functools.cache
def _too_new() -> CharSet:
    return _categories()["cn"] - _matching(r"\p{Cn}")


@functools.lru_cache(maxsize=256)
def unicode_property(name: str) -> CharSet:
    """Raises KeyError for a name that is no property."""
    loose = regex.sub(r"[ _-]", "", name.lower())
    category = regex.sub(r"^(gc|generalcategory)[=:]|^is(?=..)", "", loose)
    category = _CATEGORY_NAMES.get(category, category)
    if category in _categories():
        return _categories()[category]
    if loose in ("any", "assigned"):
        return ANY if loose == "any" else ~_categories()["cn"]
    if not regex.fullmatch(r"((sc|script|scx|scriptextensions)[=:])?[a-z]+", loose):
        raise KeyError(name)
    try:
        return _matching(rf"\p{{{loose}}}") - _too_new()
    except regex.error:
        raise KeyError(name) from None


def is_category_or_script(name: str) -> bool:
    """These names mean the same in every dialect, unlike those from POSIX."""
    loose = regex.sub(r"[ _-]", "", name.lower())
    if _CATEGORY_NAMES.get(loose, loose) in _categories():
        return loose != "punct"
    try:
        return loose.isalpha() and bool(regex.compile(rf"\p{{Script={loose}}}"))
    except regex.error:
        return False


def numerals() -> CharSet:
    """What `tokenizers` splits off as digits. It goes by Unicode 17 there, which adds two ranges."""
    return unicode_property("N") | CharSet.between(0x11DE0, 0x11DE9) | CharSet.between(0x16FF4, 0x16FF6)


def white_space() -> CharSet:
    return unicode_property("Z") | CharSet.of("\t\n\v\f\r\x85")


@functools.cache
def word_characters() -> CharSet:
    parts = map(unicode_property, ("Alphabetic", "M", "Nd", "Pc"))
    return functools.reduce(operator.or_, parts, CharSet.of("\u200c\u200d"))


@functools.cache
def _cased() -> CharSet:
    # The `regex` package pairs the Turkish dotted and dotless i with ASCII, and Rust does not.
    return unicode_property("Changes_When_Casemapped") - CharSet.of("\u0130\u0131")


def in_any_case(characters: CharSet) -> CharSet:
    """The set with all that simple case folding makes equal to its members."""
    cased = characters & _cased()
    if not cased.edges:
        return characters
    candidates = "".join(chr(point) for span in _cased().ranges() for point in range(*span))
    return characters | CharSet.of(regex.findall(f"(?i){as_class(cased)}", candidates))


def as_class(characters: CharSet) -> str:
    """The set in the syntax of the `regex` package."""
    body = "".join(rf"\U{start:08x}-\U{end - 1:08x}" for start, end in characters.ranges())
    return f"[{body}]" if body else "(?:(?!))"
