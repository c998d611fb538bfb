"""Reading BERT's vocab.txt: one token on each line, with the line's number as its id."""

from __future__ import annotations

from fastbpe._formats.common import limits
from fastbpe._formats.common.fields import damaged
from fastbpe._formats.common.model_file import ModelFile
from fastbpe._util.text_files import decode_text

# What Rust calls white space, which tokenizers takes off the end of each line. Python's `isspace` has four more.
_WHITE_SPACE = "".join(c for c in map(chr, range(0x3001)) if c.isspace() and not "\x1c" <= c <= "\x1f")


def _tokens(data: bytes) -> list[str]:
    """An empty line has an id too, as in tokenizers."""
    limits.check_lines(data)
    if b"\0" in data:
        damaged("it contains NUL bytes")
    text = decode_text(data, "the vocabulary")
    line_break = "\n" if "\n" in text else "\r"
    return [line.rstrip(_WHITE_SPACE) for line in text.removesuffix(line_break).split(line_break)]


def detect(file: ModelFile) -> bool:
    return file.name.lower().endswith("vocab.txt") or not {b"[UNK]", b"[PAD]"}.isdisjoint(file.head.splitlines())


def read(file: ModelFile) -> dict[str, int]:
    return {text: token for token, text in enumerate(_tokens(file.data))}
