"""Giving the documents of a mix their markers in the same places, whatever formats they come from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from fastbpe.corpus.mixing.chance import Numbers
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.layouts.base import Layout

VARIOUS = -1  # every document has a marker, but they are not all the same id


class Markers(NamedTuple):
    """The id before and after each document: None, VARIOUS, or the id."""

    bos: int | None
    eos: int | None

    @classmethod
    def of(cls, content: manifest.Manifest) -> Markers:
        various = content.get("mix", {}).get("various_markers", [])
        return cls(*(VARIOUS if name in various else content["options"].get(name) for name in cls._fields))

    @property
    def are_present(self) -> tuple[bool, bool]:
        return self.bos is not None, self.eos is not None

    def various(self) -> list[str]:
        return [name for name, token in self._asdict().items() if token == VARIOUS]

    def as_options(self) -> dict[str, int | None]:
        return {name: None if token == VARIOUS else token for name, token in self._asdict().items()}


class MarkerChange(NamedTuple):
    """What a mix does to each document of one source."""

    drops_bos: bool = False
    drops_eos: bool = False
    new_bos: int | None = None
    new_eos: int | None = None

    @property
    def growth(self) -> int:
        return (self.new_bos is not None) + (self.new_eos is not None) - self.drops_bos - self.drops_eos

    def apply(self, ids: npt.NDArray[Any], offsets: Numbers) -> tuple[npt.NDArray[Any], Numbers]:
        numbers = np.arange(len(offsets))
        if self.drops_bos or self.drops_eos:  # a source never loses both
            ids = np.delete(ids, offsets[:-1] if self.drops_bos else offsets[1:] - 1)
            offsets = offsets - numbers
        for token, places in ((self.new_bos, slice(None, -1)), (self.new_eos, slice(1, None))):
            if token is not None:
                ids = np.insert(ids, offsets[places], token)
                offsets = offsets + numbers
        return ids, offsets


def _moved(found: Sequence[Markers], layout: Layout) -> list[Markers]:
    """Puts a lone separator on one side, if some sources have it before their documents and others after."""
    if any(one.bos == one.eos is not None for one in found):
        return list(found)
    on_both_sides = ({one.bos for one in found} & {one.eos for one in found}) - {None, VARIOUS}
    goes_first = layout.separator_goes_first and not any(all(one.are_present) for one in found)
    moved = []
    for one in found:
        if goes_first and one.eos in on_both_sides:
            moved.append(Markers(one.eos, None))
        elif not goes_first and one.bos in on_both_sides and one.eos is None:
            moved.append(Markers(None, one.bos))
        else:
            moved.append(one)
    return moved


def _common(name: str, tokens: Sequence[int | None]) -> int | None:
    ids = set(tokens) - {None}
    common = VARIOUS if len(ids) > 1 else next(iter(ids), None)
    if common == VARIOUS and None in tokens:
        raise ValueError(
            f"Some sources have no {name.upper()}, and the others have different ones, so it is not clear which to "
            f"add. Tokenize those that have none again with a {name.upper()}."
        )
    return common


def _added(kept: int | None, moved: int | None, common: int | None) -> int | None:
    if kept is not None:
        return None
    return common if moved is None else moved


def reconcile(found: Sequence[Markers], layout: Layout) -> tuple[Markers, list[MarkerChange]]:
    """Returns the markers of the mix, and the change that gives them to each source."""
    moved = _moved(found, layout)
    common = Markers(_common("bos", [one.bos for one in moved]), _common("eos", [one.eos for one in moved]))
    changes = []
    for before, after in zip(found, moved, strict=True):
        kept = before if before == after else Markers(None, None)
        new_bos, new_eos = map(_added, kept, after, common)
        changes.append(MarkerChange(before.bos != kept.bos, before.eos != kept.eos, new_bos, new_eos))
    return common, changes
