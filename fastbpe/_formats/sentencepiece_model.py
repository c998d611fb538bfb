"""Reading SentencePiece's `.model` files, if their model is BPE.

The file is a protocol buffer. Its few fields are read here, which spares a dependency.
"""

from __future__ import annotations

import contextlib
import itertools
import struct
from array import array
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from fastbpe import _core
from fastbpe._formats import added_tokens, limits, merges
from fastbpe._formats.fields import damaged, unsupported
from fastbpe._formats.model_file import LoadOptions, ModelFile
from fastbpe._formats.settings import GENERIC_CLASSES, Settings, text_of
from fastbpe._spec import (
    DECODE_ONLY,
    FALLBACK,
    ORDINARY,
    SPACE_MARK,
    AddedToken,
    Decoding,
    MarkSpaces,
    MergeList,
    Normalization,
    NormalizerStep,
    PackedTokens,
    PrefixSpace,
    Spec,
)

# Field numbers, and the values of two enums
PIECES, TRAINER, NORMALIZER, DENORMALIZER = 1, 2, 3, 5
MODEL_TYPE, SPACE_AS_SUFFIX, BYTE_FALLBACK, UNK_SURFACE, BOS_PIECE, EOS_PIECE = 3, 24, 35, 44, 46, 47
NAME, CHARACTER_MAP, DUMMY_PREFIX, REMOVE_EXTRA_SPACES, ESCAPE_SPACES = 1, 2, 3, 4, 5
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
RULES_TSV, FIRST_EXTENSION = 6, 200
MODEL_TYPES = {1: "Unigram", 2: "BPE", 3: "Word", 4: "Char"}


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for size, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * size
        if byte < 0x80:
            return value, at + size + 1
    damaged("it contains an unterminated number")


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


class Piece(NamedTuple):
    text: str
    score: int  # in the order of the floats, with -0.0 below 0.0
    kind: int


def _piece(data: int | bytes) -> Piece:
    message = _Message(data)
    score = message.read(2, bytes(4))
    if len(score) != 4 or not message.text(1):
        damaged("a piece has no text, or a bad score")
    if not NORMAL <= message.read(3, NORMAL) <= BYTE:
        unsupported(f"the piece type {message[3]}")
    _check_fields(message, 3, "a piece")
    (bits,) = struct.unpack("<i", score)
    return Piece(message.text(1), bits if bits >= 0 else -1 - (bits & 0x7FFFFFFF), message.read(3, NORMAL))


def _check_options(trainer: _Message, normalizer: _Message, denormalizer: _Message) -> None:
    if (kind := MODEL_TYPES.get(trainer.read(MODEL_TYPE, 1), "unknown")) != "BPE":
        unsupported(f"the {kind} model")
    _check_fields(normalizer, RULES_TSV, "its normalizer")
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
        damaged("a piece is listed twice, or there is not exactly one unknown piece")
    mergeable = {piece.text for piece in pieces if piece.kind in (NORMAL, UNUSED)}
    characters = {piece.text for piece in pieces if piece.kind in (NORMAL, USER_DEFINED) and len(piece.text) == 1}
    for text, _, kind in pieces:
        if kind == BYTE and text not in merges.FALLBACK_BYTES:
            damaged(f"the byte piece {text!r:.60} does not name a byte")
        if kind == NORMAL and not text.isascii() and not all(c.isascii() or c in characters for c in text):
            unsupported(f"the piece {text!r:.60}, which contains a character that is not a piece,")
        halves = ((text[:at], text[at:]) for at in range(1, min(len(text), 8000)) if kind == UNUSED)
        if any(all(len(half) == 1 or half in mergeable for half in pair) for pair in halves):
            unsupported(f"the unused piece {text!r:.60}, which merges can reach,")


def _pack(pieces: list[Piece], unknown_text: str, renamed: Collection[int], added: Collection[int]) -> PackedTokens:
    spelled: dict[int, tuple[bytes, int]] = {}
    for token, (text, _, kind) in enumerate(pieces):
        data, use = merges.from_characters(text, marks_spaces=True)
        if kind == BYTE:
            spelled[token] = bytes([merges.FALLBACK_BYTES[text]]), FALLBACK
        elif kind == UNKNOWN:
            spelled[token] = unknown_text.encode(), DECODE_ONLY
        elif kind in (NORMAL, UNUSED) or token not in added:
            spelled[token] = data, use if kind == NORMAL else DECODE_ONLY
    merges.check_fallback(spelled.values(), marks_spaces=True)
    # Text with a byte whose piece was renamed is then an error, and never that special token.
    spelled = {token: entry for token, entry in spelled.items() if token not in renamed or token not in added}

    ordered = [token for token, (_, use) in spelled.items() if use == ORDINARY and len(pieces[token].text) > 1]
    ordered.sort(key=lambda token: -pieces[token].score)
    listed = array("I", (value for token in ordered for value in (token, 0, 2**31 - 1 - pieces[token].score)))
    merge_list = MergeList(listed.tobytes(), bytes(use for _, use in spelled.values()), True, False)
    return PackedTokens.from_tokens({token: text for token, (text, _) in spelled.items()}, merge_list)


def detect(file: ModelFile) -> bool:
    """Whether a piece comes first, or after the settings: a protocol buffer's fields may come in any order."""
    data = file.head if file.head.startswith(b"\n") else file.data if file.head[:1] in b"\x12\x1a\x22\x2a" else b""
    with contextlib.suppress(ValueError):
        for number, value in itertools.islice(_fields(data), DENORMALIZER):
            if number == PIECES:
                # The tags of a score and a type are control characters, so no text file passes.
                return 1 in (piece := _Message(value)) and (
                    isinstance(piece.get(2), bytes) or type(piece.get(3)) is int
                )
    return False


def _new_names(pieces: list[Piece], settings: Settings) -> dict[int, str]:
    """A token that the settings list at a piece's id renames that piece, unless another piece has the name."""
    names = {token: text_of(entry) for token, entry in settings.listed_tokens().items() if 0 <= token < len(pieces)}
    kept = {piece.text for token, piece in enumerate(pieces) if token not in names}
    names = {token: name for token, name in names.items() if name not in (pieces[token].text, "") and name not in kept}
    if names and len({names.get(token, piece.text) for token, piece in enumerate(pieces)}) < len(pieces):
        unsupported("giving two pieces the same name in added_tokens_decoder")
    for token in names:
        text, _, kind = pieces[token]
        if kind == UNKNOWN or (kind == NORMAL and len(text) == 1):
            unsupported(f"renaming the piece {text!r} to {names[token]!r:.60} in added_tokens_decoder")
    return names


def _normalization(own: bool, settings: Settings) -> Normalization:
    """`own` is whether the file asks for a space before the text."""
    kind, wanted = settings.model_kind(), settings.option("add_prefix_space", bool)
    if wanted is None or kind in GENERIC_CLASSES or kind == "gemma":
        wanted = own
    elif wanted != own and kind != "llama":
        raise ValueError(
            "the settings beside it change the prefix space (add_prefix_space), and only the model's own class knows "
            "how. Load it with transformers, and call save_pretrained to write a tokenizer.json."
        )
    steps: tuple[NormalizerStep, ...] = (MarkSpaces(),)
    if wanted and settings.option("legacy", bool) is False:
        steps = (MarkSpaces(), PrefixSpace(first_only=True))
    elif wanted:
        steps = (PrefixSpace(doubles=True), MarkSpaces())
    return Normalization(steps, prefixes_tokens=False)


def _with_settings(
    spec: Spec, texts: list[str], settings: Settings, defaults: dict[str, str], old_controls: list[str]
) -> Spec:
    ids, symbols = {text: token for token, text in enumerate(texts)}, {token.text for token in spec.added_tokens}
    prefixes, listed = spec.normalization.find(PrefixSpace) is not None, settings.listed_tokens()
    # In transformers the control pieces are the extra tokens, unless tokenizer_config.json has its own list.
    controls = {} if settings.model_kind() and settings.has_extra_tokens() else spec.special_tokens
    own = added_tokens.tokens_of(spec._replace(special_tokens=controls))
    tokens = settings.add_tokens(own, ids.get, len(texts), defaults=defaults, older_extras=not settings.model_kind())
    if controls and settings.model_kind():  # transformers adds a renamed control piece again, under a new id
        present = {token.text for token in tokens}
        entries = [{"content": text, "special": True} for text in old_controls if text not in present]
        tokens = added_tokens.add_tokens(tokens, entries, ids.get, len(texts))
    listed_texts = set(map(text_of, listed.values()))

    def adapted(token: AddedToken) -> AddedToken:
        if token.text in symbols and (not prefixes or SPACE_MARK in token.text or token.text not in listed_texts):
            return token._replace(normalized=True)  # as sentencepiece matches its user-defined symbols
        if (
            prefixes
            and token.normalized
            and token.text not in listed_texts
            and settings.model_kind() in GENERIC_CLASSES
        ):
            unsupported(f"the normalized special token {token.text!r:.60} in a model that adds a prefix space")
        # The text after an added token then gets a prefix space of its own.
        return token._replace(normalized=False) if prefixes else token

    return added_tokens.with_tokens(spec, map(adapted, tokens))


def to_spec(name: str, data: bytes, settings: Settings) -> Spec:
    fields = list(itertools.islice(_fields(data), _core.TOKENS_LIMIT + 1))
    limits.check_count(len(fields), "pieces")
    pieces, others = [_piece(value) for number, value in fields if number == PIECES], dict(fields)
    if TRAINER not in others or NORMALIZER not in others:
        damaged("its settings are missing")
    _check_fields(others, DENORMALIZER, "the model")
    trainer, normalizer, denormalizer = (_merged(fields, number) for number in (TRAINER, NORMALIZER, DENORMALIZER))
    _check_options(trainer, normalizer, denormalizer)
    _check_pieces(pieces)

    renamed = _new_names(pieces, settings)
    kept = [(token, text, kind) for token, (text, _, kind) in enumerate(pieces) if token not in renamed]
    controls = {text: token for token, text, kind in kept if kind == CONTROL}
    defined = tuple(
        AddedToken(text, token, normalized=True)
        for token, text, kind in kept
        if kind == USER_DEFINED and " " not in text
    )
    # Only a space that is written as the mark is stripped.
    keep_space = tuple(
        token for token, (text, _, kind) in enumerate(pieces) if kind == UNKNOWN or text == "<0x20>" or text[0] == " "
    )
    normalization = _normalization(bool(normalizer.read(DUMMY_PREFIX, True)), settings)
    markers = {"bos_token": trainer.text(BOS_PIECE, "<s>"), "eos_token": trainer.text(EOS_PIECE, "</s>")}
    ids = {text: token for token, (text, _, kind) in enumerate(pieces) if kind == CONTROL}
    spec = Spec(
        name,
        (),
        PackedTokens(b"", b"", b""),
        controls,
        defined,
        normalization,
        Decoding(normalization.find(PrefixSpace) is not None, keep_space, skips_end_characters=True),
        ids.get(markers["bos_token"]),
        ids.get(markers["eos_token"]),
    )
    if settings.folder is not None:
        defaults = {role: text for role, text in markers.items() if text in ids}
        if settings.model_kind():
            defaults["unk_token"] = next(piece.text for piece in pieces if piece.kind == UNKNOWN)
        texts = [renamed.get(token, piece.text) for token, piece in enumerate(pieces)]
        spec = _with_settings(spec, texts, settings, defaults, list(ids))
        ids = spec.all_special_tokens()
        spec = spec._replace(bos_token_id=ids.get(markers["bos_token"]), eos_token_id=ids.get(markers["eos_token"]))
    added = {token.id for token in added_tokens.tokens_of(spec)}
    return spec._replace(tokens=_pack(pieces, trainer.text(UNK_SURFACE, " \u2047 "), renamed, added))


def read(file: ModelFile, options: LoadOptions) -> Spec:
    return options.settings.with_markers(to_spec(file.name, file.data, options.folder_settings()), {})
