"""Reading and writing the models of tokenizer.json that run a piece at a time. `merges.py` has plain BPE."""

from __future__ import annotations

import struct
from array import array
from typing import Any

from fastbpe._formats import json_floats, limits
from fastbpe._formats.fields import damaged, field, unsupported
from fastbpe._formats.tokenizer_json import merges
from fastbpe._spec import PackedTokens, PieceModel, SymbolBpe, Unigram, WordPiece

UNKNOWN_PENALTY = 10.0  # below the lowest score
NO_LIMIT = 2**32


def type_of(model: dict[str, Any]) -> str:
    """Old files do not say."""
    if "merges" in model:
        guess = "BPE"
    elif isinstance(model.get("vocab"), list):
        guess = "Unigram"
    else:
        guess = "WordPiece" if "max_input_chars_per_word" in model else "WordLevel"
    kind: str = field(model, "type", str, guess)
    if kind not in ("BPE", "WordPiece", "Unigram"):
        unsupported(f"the {kind:.40} model")
    if kind == "BPE" and model.get("dropout"):
        unsupported(f"BPE with dropout ({model['dropout']!r:.40})")
    return kind


def names_of(model: dict[str, Any], kind: str) -> tuple[dict[str, int], list[str] | None]:
    """The id of each token. For Unigram, which may list one twice, also the list."""
    if kind != "Unigram":
        merges.check_vocab(vocab := field(model, "vocab", dict))
        return vocab, None
    entries = field(model, "vocab", list)
    limits.check_count(len(entries), "tokens")
    if not entries or set(map(type, entries)) != {list} or set(map(len, entries)) != {2}:
        damaged("the vocabulary is not a list of tokens with their scores")
    names = [name for name, _ in entries]
    if set(map(type, names)) != {str} or not {type(score) for _, score in entries} <= {int, float}:
        damaged("a token is not a string, or its score is not a number")
    return {name: token for token, name in enumerate(names)}, names


def pack_names(vocab: dict[str, int], names: list[str] | None = None) -> PackedTokens:
    by_id = enumerate(names) if names else sorted(zip(vocab.values(), vocab, strict=True))
    return PackedTokens.from_tokens({token: name.encode() for token, name in by_id}, None)


def _bpe(model: dict[str, Any], vocab: dict[str, int], by_byte: bool) -> SymbolBpe:
    prefix, suffix = (field(model, name, str, "") for name in ("continuing_subword_prefix", "end_of_word_suffix"))
    fallback, unknown = field(model, "byte_fallback", bool, False), field(model, "unk_token", str, None)
    if fallback and (prefix or suffix or by_byte):
        unsupported("byte_fallback in BPE that is byte-level or has a word prefix or suffix,")
    listed = merges.resolve(field(model, "merges", list), vocab, prefix)
    options = (field(model, "fuse_unk", bool, False), fallback, field(model, "ignore_merges", bool, False))
    return SymbolBpe(listed, vocab.get(unknown), unknown is None, *options, prefix, suffix, by_byte=by_byte)


def read(model: dict[str, Any], kind: str, vocab: dict[str, int], by_byte: bool) -> PieceModel:
    if kind == "BPE":
        return _bpe(model, vocab, by_byte)
    if kind == "WordPiece":
        if (longest := field(model, "max_input_chars_per_word", int)) < 0:
            damaged(f"max_input_chars_per_word is {longest}")
        unknown, prefix = field(model, "unk_token", str), field(model, "continuing_subword_prefix", str)
        return WordPiece(vocab.get(unknown), prefix, min(longest, NO_LIMIT), by_byte)
    scores, fallback = array("d", [score for _, score in model["vocab"]]), field(model, "byte_fallback", bool, False)
    if fallback and by_byte:
        unsupported("byte_fallback in a Unigram model that is byte-level")
    lowest = min(scores) - UNKNOWN_PENALTY
    return Unigram(scores.tobytes(), field(model, "unk_id", int, None), lowest, fallback, by_byte=by_byte)


def write(model: PieceModel, tokens: PackedTokens) -> dict[str, Any]:
    names = {token: text.decode() for token, text in tokens.by_id().items()}
    if isinstance(model, Unigram):
        entries = list(zip(names.values(), map(json_floats.to_write, array("d", model.scores)), strict=True))
        return {"type": "Unigram", "unk_id": model.unknown, "vocab": entries, "byte_fallback": model.byte_fallback}
    vocab = {name: token for token, name in names.items()}
    # Any name that is not in the vocabulary makes unknown text an error.
    unknown = "?" + max(vocab, key=len) if model.unknown is None else names[model.unknown]
    if isinstance(model, WordPiece):
        options = {"continuing_subword_prefix": model.prefix, "max_input_chars_per_word": model.max_characters}
        return {"type": "WordPiece", "unk_token": unknown, **options, "vocab": vocab}
    return {
        "type": "BPE",
        "dropout": None,
        "unk_token": None if model.drops_unknown else unknown,
        "continuing_subword_prefix": model.prefix or None,
        "end_of_word_suffix": model.suffix or None,
        "fuse_unk": model.fuses_unknown,
        "byte_fallback": model.byte_fallback,
        "ignore_merges": model.whole_pieces,
        "vocab": vocab,
        "merges": [[names[left], names[right]] for left, right, _, _ in struct.iter_unpack("<4I", model.merges)],
    }
