"""Reading SentencePiece's `.model` files, if their model is BPE.

The file is a protocol buffer. Its few fields are read here, which spares a dependency.
"""

from __future__ import annotations

import itertools
import struct
from array import array
from collections.abc import Iterator
from typing import Any, NamedTuple

from fastbpe import _core, limits
from fastbpe.formats import merges
from fastbpe.formats.fields import damaged, unsupported
from fastbpe.spec import DECODE_ONLY, FALLBACK, ORDINARY, AddedToken, Decoding, MergeList, PackedTokens, Shape, Spec

# Field numbers, and the values of two enums
PIECES, TRAINER, NORMALIZER, DENORMALIZER = 1, 2, 3, 5
MODEL_TYPE, SPACE_AS_SUFFIX, BYTE_FALLBACK, UNK_SURFACE, BOS_PIECE, EOS_PIECE = 3, 24, 35, 44, 46, 47
NAME, CHARACTER_MAP, DUMMY_PREFIX, REMOVE_EXTRA_SPACES, ESCAPE_SPACES = 1, 2, 3, 4, 5
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
MODEL_TYPES = {1: "Unigram", 2: "BPE", 3: "Word", 4: "Char"}


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for size, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * size
        if byte < 0x80:
            return value, at + size + 1
    damaged("a number in it has no end")


def _fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    at = 0
    while at < len(data):
        key, at = _varint(data, at)
        if key & 7 not in (0, 1, 2, 5):
            damaged("it is not a protocol buffer")
        size, at = _varint(data, at) if key & 7 in (0, 2) else (8 if key & 7 == 1 else 4, at)
        if key & 7 and at + size > len(data):
            damaged("it ends inside a field")
        yield key >> 3, data[at : at + size] if key & 7 else size
        at += size if key & 7 else 0


class _Message(dict[int, Any]):
    def __init__(self, data: int | bytes) -> None:
        if not isinstance(data, bytes):
            damaged("a number stands where a message should")
        super().__init__(_fields(data))

    def read(self, number: int, default: Any) -> Any:
        value = self.get(number, default)
        if isinstance(value, bytes) != isinstance(default, bytes):
            damaged(f"field {number} has the wrong type")
        return value

    def text(self, number: int, default: str = "") -> str:
        try:
            return str(self.read(number, default.encode()), "utf-8")
        except UnicodeDecodeError:
            damaged("a piece is not UTF-8")


class Piece(NamedTuple):
    text: str
    score: int  # in the order of the floats, with -0.0 below 0.0
    kind: int


def _piece(data: int | bytes) -> Piece:
    message = _Message(data)
    score = message.read(2, bytes(4))
    if len(score) != 4 or not message.text(1) or not NORMAL <= message.read(3, NORMAL) <= BYTE:
        damaged("a piece has no text, or a bad score or type")
    (bits,) = struct.unpack("<i", score)
    return Piece(message.text(1), bits if bits >= 0 else -1 - (bits & 0x7FFFFFFF), message.read(3, NORMAL))


def _check_options(trainer: _Message, normalizer: _Message, denormalizer: _Message) -> None:
    if (kind := MODEL_TYPES.get(trainer.read(MODEL_TYPE, 1), "unknown")) != "BPE":
        unsupported(f"the {kind} model")
    for name, chosen in {
        f"the normalization rule {normalizer.text(NAME):.40}": normalizer.read(CHARACTER_MAP, b""),
        "a denormalization rule": denormalizer.read(CHARACTER_MAP, b""),
        "remove_extra_whitespaces": normalizer.read(REMOVE_EXTRA_SPACES, True),
        "turning escape_whitespaces off": not normalizer.read(ESCAPE_SPACES, True),
        "treat_whitespace_as_suffix": trainer.read(SPACE_AS_SUFFIX, False),
        "BPE without byte_fallback": not trainer.read(BYTE_FALLBACK, False),
    }.items():
        if chosen:
            unsupported(name)


def _check_pieces(pieces: list[Piece]) -> None:
    if len({piece.text for piece in pieces}) < len(pieces) or [piece.kind for piece in pieces].count(UNKNOWN) != 1:
        damaged("a piece is there twice, or there is not one unknown piece")
    mergeable = {piece.text for piece in pieces if piece.kind in (NORMAL, UNUSED)}
    characters = {piece.text for piece in pieces if piece.kind in (NORMAL, USER_DEFINED) and len(piece.text) == 1}
    for text, _, kind in pieces:
        if kind == BYTE and text not in merges.FALLBACK_BYTES:
            damaged(f"the byte piece {text!r:.60} is no byte")
        if kind == NORMAL and not text.isascii() and not all(c.isascii() or c in characters for c in text):
            unsupported(f"the piece {text!r:.60}, which holds a character that is no piece,")
        halves = ((text[:at], text[at:]) for at in range(1, min(len(text), 8000)) if kind == UNUSED)
        if any(all(len(half) == 1 or half in mergeable for half in pair) for pair in halves):
            unsupported(f"the unused piece {text!r:.60}, which merges can reach,")


def _pack(pieces: list[Piece], unknown_text: str) -> PackedTokens:
    spelled: dict[int, tuple[bytes, int]] = {}
    for token, (text, _, kind) in enumerate(pieces):
        data, use = merges.from_characters(text, marks_spaces=True)
        if kind == BYTE:
            spelled[token] = bytes([merges.FALLBACK_BYTES[text]]), FALLBACK
        elif kind == UNKNOWN:
            spelled[token] = unknown_text.encode(), DECODE_ONLY
        elif kind in (NORMAL, UNUSED) or (kind == USER_DEFINED and use == DECODE_ONLY):
            spelled[token] = data, use if kind == NORMAL else DECODE_ONLY
    merges.check_fallback(spelled.values(), marks_spaces=True)

    ordered = [token for token, (_, use) in spelled.items() if use == ORDINARY and len(pieces[token].text) > 1]
    ordered.sort(key=lambda token: -pieces[token].score)
    listed = array("I", (value for token in ordered for value in (token, 0, 2**31 - 1 - pieces[token].score)))
    merge_list = MergeList(listed.tobytes(), bytes(use for _, use in spelled.values()), True, False)
    return PackedTokens.from_tokens({token: text for token, (text, _) in spelled.items()}, merge_list)


def is_model(data: bytes) -> bool:
    """A model opens with a piece's tag and size, then its text's tag and size, the text, and a score's tag."""
    return len(data) > 4 and data[0] == data[2] == 0x0A and data[4 + data[3] : 5 + data[3]] in (b"\x15", b"\x18", b"")


def to_spec(name: str, data: bytes) -> Spec:
    fields = list(itertools.islice(_fields(data), _core.MOST_TOKENS + 1))
    limits.check_count(len(fields), "pieces")
    pieces, others = [_piece(value) for number, value in fields if number == PIECES], dict(fields)
    if TRAINER not in others or NORMALIZER not in others:
        damaged("its settings, which follow the pieces, are missing")
    trainer, normalizer = _Message(others[TRAINER]), _Message(others[NORMALIZER])
    _check_options(trainer, normalizer, _Message(others.get(DENORMALIZER, b"")))
    _check_pieces(pieces)

    controls = {text: token for token, (text, _, kind) in enumerate(pieces) if kind == CONTROL}
    defined = tuple(
        AddedToken(text, token, normalized=True)
        for token, (text, _, kind) in enumerate(pieces)
        if kind == USER_DEFINED and " " not in text
    )
    # Only a space that is written as the mark is stripped.
    keep_space = tuple(
        token for token, (text, _, kind) in enumerate(pieces) if kind == UNKNOWN or text == "<0x20>" or text[0] == " "
    )
    prefix = bool(normalizer.read(DUMMY_PREFIX, True))
    return Spec(
        name,
        (),
        _pack(pieces, trainer.text(UNK_SURFACE, " \u2047 ")),
        controls,
        defined,
        Shape(prepend=prefix, bare_tokens=True, space_mark="early"),
        Decoding(prefix, keep_space, skips_end_characters=True),
        controls.get(trainer.text(BOS_PIECE, "<s>")),
        controls.get(trainer.text(EOS_PIECE, "</s>")),
    )
