"""From the `model` of a Spec to the engine's: WordPiece, Unigram, or BPE over ids."""

from __future__ import annotations

import array
import bisect
from collections.abc import Mapping

from fastbpe import _core
from fastbpe._compile import table_cache
from fastbpe._spec import byte_level
from fastbpe._spec.models import PackedTokens, PieceModel, SymbolBpe, Unigram, WordPiece
from fastbpe._spec.steps import SPACE_MARK
from fastbpe._util import lazy

MAX_ID = 2 * _core.TOKENS_LIMIT  # the engine has tables by id
_CONTINUING = b"\xfe"  # as in wordpiece.pxi
_NO_ID = 2**32 - 1


class Names:
    """A model's string forms. They are decoded only if something is missing from the table cache."""

    def __init__(self, tokens: PackedTokens) -> None:
        self._tokens = tokens
        self._ids = array.array("I", tokens.ids)
        self.id_limit = self._ids[-1] + 1

    def __len__(self) -> int:
        return len(self._ids)

    def __contains__(self, token: int) -> bool:
        return token < self.id_limit and self._ids[bisect.bisect_left(self._ids, token)] == token

    @lazy.cached
    def by_id(self) -> dict[int, str]:
        return {token: text.decode() for token, text in self._tokens.by_id().items()}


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


def _usable_ids(model: PieceModel, names: Names) -> dict[str, int]:
    unused = set(getattr(model, "unused", ()))
    return {text: token for token, text in names.by_id.items() if token not in unused}


def _byte_ids(model: Unigram | SymbolBpe, names: Names, ids: Mapping[str, int], marks_spaces: bool) -> list[int | None]:
    if not model.byte_fallback:
        return []
    if marks_spaces and SPACE_MARK not in ids:
        raise ValueError(f"byte fallback for the space mark {SPACE_MARK}, which is not a token, is not supported.")
    if (
        marks_spaces
        and isinstance(model, Unigram)
        and any(token == model.unknown and SPACE_MARK in text for text, token in ids.items())
    ):
        raise ValueError(f"byte fallback with the space mark {SPACE_MARK} in the unknown token is not supported.")
    fallback = {text: token for token, text in names.by_id.items() if text in byte_level.FALLBACK_BYTES}
    return list(map(fallback.get, byte_level.FALLBACK_BYTES))


def _wordpiece_tables(model: WordPiece, names: Names, marks_spaces: bool) -> tuple[bytes, bytes]:
    ids = _usable_ids(model, names)
    starting, continuing = (_keys(one, model.by_byte, marks_spaces) for one in (ids, _between(ids, model.prefix, "")))
    trie = _core.ByteTrie(
        starting | {_CONTINUING + key: token for key, token in continuing.items()} | {_CONTINUING: _NO_ID}
    )
    return trie.stored(), _core.token_lengths(starting, continuing, names.id_limit)


def _unigram_tables(
    model: Unigram, names: Names, marks_spaces: bool
) -> tuple[bytes, bytes, list[int | None], int | None]:
    """The last is the id of a space, if every space starts a token, and so a word."""
    ids = _usable_ids(model, names)
    keys = _keys(ids, model.by_byte, marks_spaces)
    has_words = model.as_sentencepiece and not any(key.find(b" ", 1) > 0 for key in keys)
    lengths = _core.token_lengths(keys, keys, len(model.scores) // 8)
    byte_ids = _byte_ids(model, names, ids, marks_spaces)
    return _core.ByteTrie(keys).stored(), lengths, byte_ids, keys.get(b" ") if has_words else None


def _symbol_bpe(model: SymbolBpe, names: Names, guards: dict[int, int], marks_spaces: bool) -> _core.PieceModel:
    ids, by_byte = _usable_ids(model, names), model.by_byte
    byte_ids = _byte_ids(model, names, ids, marks_spaces)
    characters = []
    for suffix in ("", model.suffix):
        for prefix in ("", model.prefix):
            single = {text: token for text, token in ids.items() if len(text) == len(prefix) + 1 + len(suffix)}
            characters.append(_keys(_between(single, prefix, suffix), by_byte, marks_spaces))
    words = _keys(ids, by_byte, marks_spaces) if model.whole_pieces else {}
    return _core.SymbolBpeModel(
        characters, words, model.merges, model.unknown, model.drops_unknown, model.fuses_unknown, byte_ids,
        names.id_limit, guards, by_byte,
    )  # fmt: skip


def compile_model(
    model: PieceModel, names: Names, guards: dict[int, int], marks_spaces: bool
) -> tuple[_core.PieceModel, bool]:
    """Returns the model, and whether it can take SCORED_WORDS. `guards` has the index of each special token in it."""
    if names.id_limit > MAX_ID:
        raise ValueError(
            f"the id {names.id_limit - 1:,} is over the limit for this kind of model, which is {MAX_ID:,}."
        )
    if isinstance(model, SymbolBpe):
        return _symbol_bpe(model, names, guards, marks_spaces), False
    options = [len(one) if isinstance(one, bytes) else one for one in model[1:]]  # the scores are not stored
    key = model.tokens.digest + ascii((options, marks_spaces)).encode()
    store = len(names) >= table_cache.MIN_STORED_TOKENS
    if isinstance(model, WordPiece):
        trie, lengths = table_cache.remembered(
            table_cache.TRIE, key, lambda: _wordpiece_tables(model, names, marks_spaces), store
        )
        settings = model.unknown, model.max_characters, names.id_limit, guards, model.by_byte
        return _core.WordPieceModel(_core.read_trie(trie), lengths, *settings), False
    trie, lengths, byte_ids, space = table_cache.remembered(
        table_cache.TRIE, key, lambda: _unigram_tables(model, names, marks_spaces), store
    )
    scores = model.scores, model.unknown, model.unknown_score
    compiled = _core.UnigramModel(
        _core.read_trie(trie), lengths, *scores, byte_ids, model.as_sentencepiece, guards, model.by_byte
    )
    return compiled, space is not None and space not in guards
