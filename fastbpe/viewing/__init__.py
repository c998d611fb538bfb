"""Seeing how a text is split: as text, in a terminal, or as a page."""

from __future__ import annotations

import shutil
from typing import TYPE_CHECKING, Any

from fastbpe._loading.lookup import EncodingOrName, as_encoding
from fastbpe.viewing import page, terminal
from fastbpe.viewing.splits import SplitText, split_text

if TYPE_CHECKING:
    from fastbpe._encoding.hints import Allowed

__all__ = ["View", "show"]


class View:
    """The result of `show`. Print it, let a notebook display it, or save its `html()`."""

    def __init__(self, splits: list[SplitText]) -> None:
        self._splits = splits

    def text(self, *, color: bool = False, width: int | None = None) -> str:
        """Returns each token above its id, in rows of `width` columns. The default is the terminal's width.

        Example:
            >>> "31373" in fastbpe.show("hello").text(width=40)
            True
        """
        width = width or shutil.get_terminal_size((100, 24)).columns
        return "\n\n".join(terminal.render(split, color, width) for split in self._splits)

    def html(self) -> str:
        """Returns a complete HTML page, which loads nothing and runs no script.

        Example:
            >>> fastbpe.show("hello").html()[:15]
            '<!doctype html>'
        """
        return page.whole(self._splits)

    def as_data(self) -> list[dict[str, Any]]:
        """Returns the data that `fastbpe show --json` prints, with one item for each encoding.

        Example:
            >>> len(fastbpe.show("hello", "gpt2", "p50k_base").as_data())
            2
        """
        return [split.as_data() for split in self._splits]

    def _repr_html_(self) -> str:
        return page.fragment(self._splits)

    def __repr__(self) -> str:
        return self.text()


def show(text: str, *encodings: EncodingOrName, merges: bool = False, allowed_special: Allowed = frozenset()) -> View:
    """Returns a View of how each encoding tokenizes a text. The default encoding is gpt2.

    Args:
        merges: Whether to list the merges that lead to the tokens.

    Example:
        >>> "995" in str(fastbpe.show("hello world", enc))
        True
    """
    if any(isinstance(one, (list, tuple)) for one in encodings):
        raise TypeError("Give each encoding as an argument: a fastbpe.Encoding or a name, not list.")
    loaded = map(as_encoding, encodings or ["gpt2"])
    return View([split_text(one, text, merges, allowed_special) for one in loaded])
