"""A split as lines of text: each token above its id. No label holds a space, so spaces divide them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from fastbpe.viewing.labels import columns, label
from fastbpe.viewing.splits import Piece, SplitText

# Black on pale backgrounds, which read on dark and light terminals alike.
_COLOURS = [f"38;5;16;48;5;{background}" for background in (153, 223, 157, 183)]
_BOLD, _FAINT = "1", "2"
_TRAINED = "^"


def _styled(text: str, style: str, color: bool) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if color else text


class _Cell(NamedTuple):
    """One token's place in a row: a text and a style for each line."""

    lines: list[tuple[str, str]]
    width: int


def _cells(split: SplitText) -> Iterator[_Cell]:
    for index, (token, data) in enumerate(zip(split.ids, split.tokens, strict=True)):
        text = label(data)
        number = str(token)
        width = max(columns(text), len(number))
        is_faint = split.trained is not None and not split.trained[index]
        lines = [(text, _FAINT if is_faint else _COLOURS[index % len(_COLOURS)]), (number, _FAINT)]
        if split.trained is not None:
            lines.append(("" if is_faint else _TRAINED * width, _BOLD))
        yield _Cell(lines, width)


def _row(cells: list[_Cell], color: bool, gap: int) -> str:
    lines = []
    for texts in zip(*(cell.lines for cell in cells), strict=True):
        padded = (
            _styled(text, style, color and bool(text)) + " " * (cell.width + gap - columns(text))
            for cell, (text, style) in zip(cells, texts, strict=True)
        )
        lines.append("".join(padded).rstrip(" "))
    return "\n".join(lines).rstrip("\n")


def _rows(split: SplitText, color: bool, width: int) -> Iterator[str]:
    gap = 1 if color else 2
    cells: list[_Cell] = []
    used = 0
    for cell in _cells(split):
        if cells and used + cell.width > width:
            yield _row(cells, color, gap)
            cells = []
            used = 0
        cells.append(cell)
        used += cell.width + gap
    if cells:
        yield _row(cells, color, gap)


def _steps(piece: Piece, color: bool) -> Iterator[str]:
    yield _styled(label(piece.text), _BOLD, color)
    if piece.unreachable:
        yield "  not merged: the piece is a token, although no merges produce it"
        return
    pairs = [f"{label(step.left)} + {label(step.right)}" for step in piece.steps]
    size = min(max(map(columns, ["merge", *pairs])), 40)
    yield (
        _styled(f"{'rank':>8}  {'merge':<{size}}", _FAINT, color)
        + ("  " if piece.start else "")
        + " ".join(map(label, piece.start))
    )
    for step, pair in zip(piece.steps, pairs, strict=True):
        parts = (
            _styled(label(part), _COLOURS[0], color and index == step.new) for index, part in enumerate(step.parts)
        )
        yield f"{step.rank:>8}  {pair}{' ' * (size - columns(pair))}  {' '.join(parts)}"


def render(split: SplitText, color: bool, width: int) -> str:
    rows = "\n\n".join(_rows(split, color, width))
    legend = "" if split.trained is None else f" ({_TRAINED})"
    head = f"{_styled(split.title(), _BOLD, color)}: {split.counts()}{legend}\n{rows}".rstrip("\n")
    return "\n\n".join([head, *("\n".join(_steps(piece, color)) for piece in split.pieces or ())])
