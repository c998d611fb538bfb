"""From the `model` of a Spec to the engine's: WordPiece, Unigram, or BPE over ids."""

from __future__ import annotations

from collections.abc import Mapping

from fastbpe import _core
from fastbpe._spec import byte_level
from fastbpe._spec.models import PieceModel, SymbolBpe, Unigram, WordPiece
from fastbpe._spec.steps import SPACE_MARK

MAX_ID = 2 * _core.TOKENS_LIMIT  # the engine has tables by id


def _keys(ids: Mapping[str, int], by_byte: bool, marks_spaces: bool) -> dict[bytes, int]:
    """Returns the tokens that some text matches, by the bytes that the engine sees there."""
    if by_byte:
        shown = byte_level.BYTE_OF_CHARACTER.keys()
        keys = {byte_level.to_bytes(text): token for text, token in ids.items() if text and shown >= set(text)}
        return {key: token for key, token in keys.items() if max(key) < 0xF5}
    if marks_spaces:
        return {text.replace(SPACE_MARK, " ").encode(): token for text, token in ids.items() if " " not in text}
    return {text.encode(): token for text, token in ids.items()}


def _between(ids: Mapping[str, int], prefix: str, suffix: str) -> dict[str, int]:
    """Returns the tokens that have both, without them."""
    return {
        text[len(prefix) : len(text) - len(suffix)]: token
        for text, token in ids.items()
        if len(text) > len(prefix) + len(suffix) and text.startswith(prefix) and text.endswith(suffix)
    }


def compile_model(
    model: PieceModel, names: Mapping[int, str], guards: dict[int, int], marks_spaces: bool
) -> _core.PieceModel:
    """`guards` has the index of each special token that is in `names`."""
    if max(names) >= MAX_ID:
        raise ValueError(f"the id {max(names):,} is over the limit for this kind of model, which is {MAX_ID:,}.")
    unused = set(getattr(model, "unused", ()))
    limit = max(names) + 1
    by_byte = model.by_byte
    ids = {text: token for token, text in names.items() if token not in unused}
    if isinstance(model, WordPiece):
        starting, continuing = (_keys(one, by_byte, marks_spaces) for one in (ids, _between(ids, model.prefix, "")))
        return _core.WordPieceModel(starting, continuing, model.unknown, model.max_characters, limit, guards, by_byte)

    if model.byte_fallback and marks_spaces and SPACE_MARK not in ids:
        raise ValueError(f"byte fallback for the space mark {SPACE_MARK}, which is not a token, is not supported.")
    fallback = {text: token for token, text in names.items() if text in byte_level.FALLBACK_BYTES}
    byte_ids = list(map(fallback.get, byte_level.FALLBACK_BYTES)) if model.byte_fallback else []
    if isinstance(model, Unigram):
        keys = _keys(ids, by_byte, marks_spaces)
        return _core.UnigramModel(
            keys, model.scores, model.unknown, model.unknown_score, byte_ids, model.as_sentencepiece, guards, by_byte
        )

    assert isinstance(model, SymbolBpe)
    characters = []
    for suffix in ("", model.suffix):
        for prefix in ("", model.prefix):
            single = {text: token for text, token in ids.items() if len(text) == len(prefix) + 1 + len(suffix)}
            characters.append(_keys(_between(single, prefix, suffix), by_byte, marks_spaces))
    words = _keys(ids, by_byte, marks_spaces) if model.whole_pieces else {}
    return _core.SymbolBpeModel(
        characters, words, model.merges, model.unknown, model.drops_unknown, model.fuses_unknown, byte_ids, limit,
        guards, by_byte,
    )  # fmt: skip
