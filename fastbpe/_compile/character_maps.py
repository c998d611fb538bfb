"""The tables of the normalizer steps that rewrite one character at a time, each as tokenizers has it."""

from __future__ import annotations

import functools
from typing import NamedTuple

from fastbpe import _core
from fastbpe._compile.splitting import unicode
from fastbpe._compile.splitting.charsets import CharSet

# In the order of the kinds in precompiled.pxi, after the first.
GRAPHEME_KINDS = (
    "CR", "LF", "Control", "Prepend", "L", "V", "T", "LV", "LVT", "Pictograph", "Consonant", "SpacingMark", "ZWJ",
    "Linker", "ConjunctExtend", "Extend",
)  # fmt: skip


class _Map(NamedTuple):
    replaced: dict[str, str]
    removed: CharSet = CharSet()
    spaced: CharSet = CharSet()

    def apply(self, text: str) -> str:
        def one(character: str) -> str:
            if character in self.replaced or self.removed.has(ord(character)):
                return self.replaced.get(character, "")
            return f" {character} " if self.spaced.has(ord(character)) else character

        return "".join(map(one, text))


def _named(name: str) -> _Map:
    file = unicode.TOKENIZERS_SETS
    removed, spaced, blanked = (
        unicode.lookup(file, key) if (key := f"{name}.{part}") in unicode.table(file) else CharSet()
        for part in ("removed", "spaced", "blanked")
    )
    replaced = {chr(point): " " for span in blanked.ranges() for point in range(*span)}
    for entry in filter(None, unicode.table(file).get(f"{name}.replaced", "").split(",")):
        old, *new = (chr(int(number)) for number in entry.split())
        replaced[old] = "".join(new)
    if not (replaced or removed.edges or spaced.edges):
        raise ValueError(f"There is no normalizer named {name!r:.60}. Upgrade fastbpe.")
    return _Map(replaced, removed, spaced)


@functools.lru_cache(maxsize=32)
def steps_for(names: tuple[str, ...]) -> list[_core.NormalizerStep]:
    """Maps that follow one another become one pass over the text."""
    maps: list[_Map] = []
    for second in map(_named, names):
        if not maps or maps[-1].spaced.edges:
            maps.append(second)
            continue
        first = maps[-1]
        replaced = {character: second.apply(first.apply(character)) for character in first.replaced | second.replaced}
        maps[-1] = _Map(replaced, first.removed | second.removed, second.spaced)
    return [_core.CharacterMapStep(one.replaced, one.removed.edges, one.spaced.edges) for one in maps]


@functools.lru_cache(maxsize=4)
def precompiled_step(data: bytes) -> _core.PrecompiledStep:
    rules = _core.CompiledRules(data)
    kinds = [unicode.lookup(unicode.TOKENIZERS_SETS, f"grapheme={name}").edges for name in GRAPHEME_KINDS]
    return _core.PrecompiledStep(rules.of_characters(), (), (), rules, [(), *kinds])
