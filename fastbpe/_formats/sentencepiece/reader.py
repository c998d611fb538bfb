"""Reading SentencePiece's `.model` files.

The file is a protocol buffer. Its few fields are read here, which spares a dependency.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from fastbpe import _core
from fastbpe._formats.common import limits
from fastbpe._formats.common.fields import damaged, unsupported
from fastbpe._formats.common.model_file import ModelFile
from fastbpe._formats.sentencepiece.entries import BYTE, NORMAL, UNKNOWN_TEXT, Entries

# Field numbers, and the values of an enum
PIECES, TRAINER, NORMALIZER, DENORMALIZER = 1, 2, 3, 5
MODEL_TYPE, SPACE_AS_SUFFIX, BYTE_FALLBACK, UNK_SURFACE, BOS_PIECE, EOS_PIECE = 3, 24, 35, 44, 46, 47
CHARACTER_MAP, DUMMY_PREFIX, REMOVE_EXTRA_SPACES, ESCAPE_SPACES = 2, 3, 4, 5
RULES_TSV, FIRST_EXTENSION = 6, 200
MODEL_TYPES = {1: "Unigram", 2: "BPE", 3: "Word", 4: "Char"}


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for size, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * size
        if byte < 0x80:
            return value, at + size + 1
    damaged("it contains an unterminated number")


def _field(data: bytes, at: int) -> tuple[int, int | bytes, int]:
    """Returns a field's number, its value, and where the next starts."""
    key, at = _varint(data, at)
    if key & 7 not in (0, 1, 2, 5):
        damaged("it is not a protocol buffer")
    size, at = _varint(data, at) if key & 7 in (0, 2) else (8 if key & 7 == 1 else 4, at)
    if key & 7 and at + size > len(data):
        damaged("it ends inside a field")
    return (key >> 3, data[at : at + size], at + size) if key & 7 else (key >> 3, size, at)


def _fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    at = 0
    while at < len(data):
        number, value, at = _field(data, at)
        yield number, value


class _Message(dict[int, Any]):
    def __init__(self, data: int | bytes) -> None:
        if not isinstance(data, bytes):
            damaged("it has a number where a message is expected")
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


def _merged(fields: list[tuple[int, int | bytes]], wanted: int) -> _Message:
    """A message may come in several parts."""
    message = _Message(b"")
    for number, value in fields:
        if number == wanted:
            message.update(_Message(value))
    return message


def _check_fields(message: dict[int, Any], last_known: int, where: str) -> None:
    """A field from a later version could change the ids, unless it is unset. Extensions hold users' own data."""
    for number, value in message.items():
        if last_known < number < FIRST_EXTENSION and value:
            unsupported(f"the unknown field {number} in {where}")


def _entries_and_others(data: bytes) -> tuple[list[str], bytes, bytes, list[tuple[int, int | bytes]]]:
    texts: list[str] = []
    others: list[tuple[int, int | bytes]] = []
    scores = bytearray()
    kinds = bytearray()
    at = 0
    while True:
        at = _core.usual_entries(data, at, texts, scores, kinds) if data[at : at + 1] == b"\n" else at
        limits.check_count(len(texts) + len(others), "pieces")
        if at == len(data):
            return texts, bytes(scores), bytes(kinds), others
        number, value, at = _field(data, at)
        if number != PIECES:
            others.append((number, value))
            continue
        message = _Message(value)
        score = message.read(2, bytes(4))
        if len(score) != 4 or not message.text(1):
            damaged("a piece has no text, or a bad score")
        if not NORMAL <= message.read(3, NORMAL) <= BYTE:
            unsupported(f"the piece type {message[3]}")
        _check_fields(message, 3, "a piece")
        texts.append(message.text(1))
        scores += score
        kinds.append(message.read(3, NORMAL))


def parse(data: bytes) -> Entries:
    texts, scores, kinds, fields = _entries_and_others(data)
    if not dict(fields).keys() >= {TRAINER, NORMALIZER}:
        damaged("its settings are missing")
    _check_fields(dict(fields), DENORMALIZER, "the model")
    trainer, normalizer, denormalizer = (_merged(fields, number) for number in (TRAINER, NORMALIZER, DENORMALIZER))
    kind = MODEL_TYPES.get(trainer.read(MODEL_TYPE, 1), "unknown")
    if kind not in ("BPE", "Unigram"):
        unsupported(f"the {kind} model")
    _check_fields(normalizer, RULES_TSV, "its normalizer")
    if denormalizer.read(CHARACTER_MAP, b""):
        unsupported("a denormalization rule")
    return Entries(
        data,
        texts,
        scores,
        kinds,
        is_unigram=kind == "Unigram",
        byte_fallback=bool(trainer.read(BYTE_FALLBACK, False)),
        rules=normalizer.read(CHARACTER_MAP, b""),
        adds_space=bool(normalizer.read(DUMMY_PREFIX, True)),
        collapses=bool(normalizer.read(REMOVE_EXTRA_SPACES, True)),
        space_last=bool(trainer.read(SPACE_AS_SUFFIX, False)),
        escapes=bool(normalizer.read(ESCAPE_SPACES, True)),
        unknown_text=trainer.text(UNK_SURFACE, UNKNOWN_TEXT),
        bos=trainer.text(BOS_PIECE, "<s>"),
        eos=trainer.text(EOS_PIECE, "</s>"),
    )


def detect(file: ModelFile) -> bool:
    """Tells whether a piece comes first, or after the settings: a protocol buffer's fields may come in any order."""
    data = file.head if file.head.startswith(b"\n") else file.data if file.head[:1] in b"\x12\x1a\x22\x2a" else b""
    with contextlib.suppress(ValueError):
        for number, value in itertools.islice(_fields(data), DENORMALIZER):
            if number == PIECES:
                # The tags of a score and a type are control characters, so no text file passes.
                piece = _Message(value)
                return 1 in piece and (isinstance(piece.get(2), bytes) or type(piece.get(3)) is int)
    return False


def read(file: ModelFile) -> Entries:
    return parse(file.data)
