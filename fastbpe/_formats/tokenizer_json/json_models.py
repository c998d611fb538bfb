"""The models of tokenizer.json: reading each as the file lists it, and writing a Spec's."""

from __future__ import annotations

import struct
from array import array
from typing import Any, NamedTuple

from fastbpe._formats.common import json_floats, limits
from fastbpe._formats.common.fields import damaged, field, unsupported
from fastbpe._formats.common.json_merges import JsonMerges
from fastbpe._formats.tokenizer_json import merges
from fastbpe._formats.tokenizer_json.json_steps import Json
from fastbpe._spec.models import PackedTokens, PieceModel, SymbolBpe, Unigram, WordPiece
from fastbpe._spec.values import value

UNKNOWN_PENALTY = 10.0  # below the lowest score
NO_LIMIT = 2**32


def pack_names(names: dict[int, str]) -> PackedTokens:
    return PackedTokens.from_tokens({token: names[token].encode() for token in sorted(names)}, None)


def _pack_vocab(vocab: dict[str, int]) -> PackedTokens:
    return pack_names({token: name for name, token in vocab.items()})


@value
class ListedBpe(NamedTuple):
    """It becomes plain BPE if it can: see `parts.py`."""

    vocab: dict[str, int]
    merges: list[Any] | JsonMerges  # each is a pair, or a string with a space between the halves
    unknown: str | None = None
    prefix: str = ""
    suffix: str = ""
    fuses_unknown: bool = False
    byte_fallback: bool = False
    whole_pieces: bool = False

    def to_model(self, by_byte: bool) -> SymbolBpe:
        if self.byte_fallback and (self.prefix or self.suffix or by_byte):
            unsupported("byte_fallback in BPE that is byte-level or has a word prefix or suffix,")
        return SymbolBpe(
            _pack_vocab(self.vocab),
            merges.resolve(self.merges, self.vocab, self.prefix),
            unknown=None if self.unknown is None else self.vocab.get(self.unknown),
            drops_unknown=self.unknown is None,
            fuses_unknown=self.fuses_unknown,
            byte_fallback=self.byte_fallback,
            whole_pieces=self.whole_pieces,
            prefix=self.prefix,
            suffix=self.suffix,
            by_byte=by_byte,
        )


@value
class ListedWordPiece(NamedTuple):
    vocab: dict[str, int]
    unknown: str
    prefix: str = "##"
    max_characters: int = 100

    def to_model(self, by_byte: bool) -> WordPiece:
        longest = min(self.max_characters, NO_LIMIT)
        return WordPiece(_pack_vocab(self.vocab), self.vocab.get(self.unknown), self.prefix, longest, by_byte)


@value
class ListedUnigram(NamedTuple):
    vocab: dict[str, int]
    names: list[str]  # by id; one may be listed twice
    scores: list[float]
    unknown_id: int | None
    byte_fallback: bool = False

    @classmethod
    def of(cls, names: list[str], scores: list[float], unknown_id: int | None) -> ListedUnigram:
        return cls({name: token for token, name in enumerate(names)}, names, scores, unknown_id)

    def to_model(self, by_byte: bool) -> Unigram:
        if self.byte_fallback and by_byte:
            unsupported("byte_fallback in a Unigram model that is byte-level")
        tokens = pack_names(dict(enumerate(self.names)))
        scores = array("d", self.scores)
        lowest = min(scores) - UNKNOWN_PENALTY
        return Unigram(tokens, scores.tobytes(), self.unknown_id, lowest, self.byte_fallback, by_byte=by_byte)


ListedModel = ListedBpe | ListedWordPiece | ListedUnigram


def _read_vocab(model: Json) -> dict[str, int]:
    vocab: dict[str, int] = field(model, "vocab", dict)
    merges.check_vocab(vocab)
    return vocab


def _read_bpe(model: Json) -> ListedBpe:
    if model.get("dropout"):
        unsupported(f"BPE with dropout ({model['dropout']!r:.40})")
    return ListedBpe(
        _read_vocab(model),
        model["merges"] if isinstance(model.get("merges"), JsonMerges) else field(model, "merges", list),
        unknown=field(model, "unk_token", str, None),
        prefix=field(model, "continuing_subword_prefix", str, ""),
        suffix=field(model, "end_of_word_suffix", str, ""),
        fuses_unknown=field(model, "fuse_unk", bool, False),
        byte_fallback=field(model, "byte_fallback", bool, False),
        whole_pieces=field(model, "ignore_merges", bool, False),
    )


def _read_wordpiece(model: Json) -> ListedWordPiece:
    vocab = _read_vocab(model)
    longest = field(model, "max_input_chars_per_word", int)
    if longest < 0:
        damaged(f"max_input_chars_per_word is {longest}")
    prefix = field(model, "continuing_subword_prefix", str)
    return ListedWordPiece(vocab, field(model, "unk_token", str), prefix, longest)


def _read_unigram(model: Json) -> ListedUnigram:
    entries = field(model, "vocab", list)
    limits.check_count(len(entries), "tokens")
    if not entries or set(map(type, entries)) != {list} or set(map(len, entries)) != {2}:
        damaged("the vocabulary is not a list of tokens with their scores")
    names = [name for name, _ in entries]
    scores = [score for _, score in entries]
    if set(map(type, names)) != {str} or not set(map(type, scores)) <= {int, float}:
        damaged("a token is not a string, or its score is not a number")
    listed = ListedUnigram.of(names, scores, field(model, "unk_id", int, None))
    return listed._replace(byte_fallback=field(model, "byte_fallback", bool, False))


def _guessed_type(model: Json) -> str:
    """Guesses the type of a model, which old files do not state."""
    if "merges" in model:
        return "BPE"
    if isinstance(model.get("vocab"), list):
        return "Unigram"
    return "WordPiece" if "max_input_chars_per_word" in model else "WordLevel"


def read(model: Json) -> ListedModel:
    readers = {"BPE": _read_bpe, "WordPiece": _read_wordpiece, "Unigram": _read_unigram}
    kind = field(model, "type", str, _guessed_type(model))
    if kind not in readers:
        unsupported(f"the {kind:.40} model")
    listed: ListedModel = readers[kind](model)  # type: ignore[assignment]
    return listed


def write_bpe(model: ListedBpe) -> Json:
    return {
        "type": "BPE",
        "dropout": None,
        "unk_token": model.unknown,
        "continuing_subword_prefix": model.prefix or None,
        "end_of_word_suffix": model.suffix or None,
        "fuse_unk": model.fuses_unknown,
        "byte_fallback": model.byte_fallback,
        "ignore_merges": model.whole_pieces,
        "vocab": model.vocab,
        "merges": model.merges,
    }


def write(model: PieceModel) -> Json:
    names = {token: text.decode() for token, text in model.tokens.by_id().items()}
    if isinstance(model, Unigram):
        entries = list(zip(names.values(), map(json_floats.to_write, array("d", model.scores)), strict=True))
        return {"type": "Unigram", "unk_id": model.unknown, "vocab": entries, "byte_fallback": model.byte_fallback}
    vocab = {name: token for token, name in names.items()}
    # Any name that is not in the vocabulary makes unknown text an error.
    unknown = "?" + max(vocab, key=len) if model.unknown is None else names[model.unknown]
    if isinstance(model, WordPiece):
        options = {"continuing_subword_prefix": model.prefix, "max_input_chars_per_word": model.max_characters}
        return {"type": "WordPiece", "unk_token": unknown, **options, "vocab": vocab}
    listed = ListedBpe(
        vocab,
        [[names[left], names[right]] for left, right, _, _ in struct.iter_unpack("<4I", model.merges)],
        unknown=None if model.drops_unknown else unknown,
        prefix=model.prefix,
        suffix=model.suffix,
        fuses_unknown=model.fuses_unknown,
        byte_fallback=model.byte_fallback,
        whole_pieces=model.whole_pieces,
    )
    return write_bpe(listed)
