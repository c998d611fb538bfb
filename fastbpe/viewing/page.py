"""A split as HTML. Every style is under one class, so a notebook around it is left alone."""

from __future__ import annotations

import html
from collections.abc import Iterator

from fastbpe.viewing.labels import label
from fastbpe.viewing.splits import Piece, SplitText

_STYLE = """
.fastbpe { font: 15px/1.4 system-ui, sans-serif; }
.fastbpe h2 { font-size: 1em; margin: 1.2em 0 .5em; }
.fastbpe h2 span, .fastbpe small, .fastbpe th { font-weight: normal; opacity: .7; }
.fastbpe .tokens { display: flex; flex-wrap: wrap; gap: .5em 4px; margin-bottom: .5em; }
.fastbpe .tokens > span { display: flex; flex-direction: column; max-width: 100%; text-align: center; }
.fastbpe bdi { font-family: ui-monospace, Menlo, Consolas, monospace; padding: 2px 4px; border-radius: 4px;
  overflow-wrap: anywhere; }
.fastbpe .c0, .fastbpe .c1, .fastbpe .c2, .fastbpe .c3 { color: #111; }
.fastbpe .c0 { background: #bfdfff; }
.fastbpe .c1 { background: #ffdfb0; }
.fastbpe .c2 { background: #c2efc2; }
.fastbpe .c3 { background: #e3cdfb; }
.fastbpe .trained > bdi { border-bottom: 3px solid #1a7f37; }
.fastbpe .untrained > bdi { opacity: .6; }
.fastbpe small { font-size: 11px; padding: 0 2px; }
.fastbpe table { border-collapse: collapse; margin: 1em 0; }
.fastbpe caption { font-weight: bold; text-align: left; }
.fastbpe th, .fastbpe td { padding: 2px 1.2em 2px 0; text-align: left; }
.fastbpe tr > :first-child { min-width: 4em; text-align: right; }
"""


def _token(token: bytes, colour: int | None = None) -> str:
    """bdi keeps right-to-left text from changing places with its neighbours."""
    attribute = "" if colour is None else f' class="c{colour % 4}"'
    return f"<bdi{attribute}>{html.escape(label(token))}</bdi>"


def _parts(parts: list[bytes], new: int | None = None) -> str:
    return " ".join(_token(part, 0 if index == new else None) for index, part in enumerate(parts))


def _table(piece: Piece) -> Iterator[str]:
    yield f"<table><caption>{_token(piece.text)}</caption>"
    if piece.unreachable:
        yield "<tr><td>not merged: the piece is a token, although no merges produce it</td></tr>"
    else:
        yield f"<tr><th>rank</th><th>merge</th><td>{_parts(piece.start)}</td></tr>"
    for step in piece.steps:
        pair = f"{_token(step.left)} + {_token(step.right)}"
        yield f"<tr><td>{step.rank}</td><td>{pair}</td><td>{_parts(step.parts, step.new)}</td></tr>"
    yield "</table>"


def _section(split: SplitText) -> Iterator[str]:
    legend = "" if split.trained is None else " (underlined)"
    yield f"<h2>{html.escape(split.title())} <span>{split.counts()}{legend}</span></h2>"
    yield '<div class="tokens">'
    for index, (token, data) in enumerate(zip(split.ids, split.tokens, strict=True)):
        if split.trained is None:
            yield f"<span>{_token(data, index)}<small>{token}</small></span>"
        elif split.trained[index]:
            yield f'<span class="trained">{_token(data, index)}<small>{token}</small></span>'
        else:
            yield f'<span class="untrained">{_token(data)}<small>{token}</small></span>'
        if data.endswith(b"\n"):
            yield '</div><div class="tokens">'
    yield "</div>"
    for piece in split.pieces or ():
        yield from _table(piece)


def fragment(splits: list[SplitText]) -> str:
    body = "\n".join(line for split in splits for line in _section(split))
    # Notebooks would typeset what lies between two dollar signs. References to characters work in any charset.
    whole = f'<style>{_STYLE}</style>\n<div class="fastbpe tex2jax_ignore mathjax_ignore">\n{body}\n</div>\n'
    return whole.encode("ascii", "xmlcharrefreplace").decode()


def whole(splits: list[SplitText]) -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width">\n<meta name="color-scheme" content="light dark">\n'
        f'<title>Tokens</title>\n</head>\n<body style="margin: 1em 1.5em">\n{fragment(splits)}</body>\n</html>\n'
    )
