"""A split as lines of text: each token above its id. No label holds a space, so spaces divide them."""

from __future__ import annotations

from collections.abc import Iterator

from fastbpe.viewing.labels import columns, label
from fastbpe.viewing.splits import Piece, SplitText

# Black on pale backgrounds, which read on dark and light terminals alike.
_COLOURS = [f"38;5;16;48;5;{background}" for background in (153, 223, 157, 183)]
_BOLD, _FAINT = "1", "2"


def _styled(text: str, style: str, color: bool) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if color else text


def _rows(split: SplitText, color: bool, width: int) -> Iterator[str]:
    gap = 1 if color else 2
    upper = lower = ""
    used = upper_pad = lower_pad = 0
    for index, (token, data) in enumerate(zip(split.ids, split.tokens, strict=True)):
        text = label(data)
        number = str(token)
        size = max(columns(text), len(number))
        if used and used + size > width:
            yield f"{upper}\n{lower}"
            upper = lower = ""
            used = upper_pad = lower_pad = 0
        upper += " " * upper_pad + _styled(text, _COLOURS[index % len(_COLOURS)], color)
        lower += " " * lower_pad + _styled(number, _FAINT, color)
        upper_pad = size + gap - columns(text)
        lower_pad = size + gap - len(number)
        used += size + gap
    if used:
        yield f"{upper}\n{lower}"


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
    head = f"{_styled(split.title(), _BOLD, color)}: {split.counts()}\n{rows}".rstrip("\n")
    return "\n\n".join([head, *("\n".join(_steps(piece, color)) for piece in split.pieces or ())])
