"""Runs a model's decoder once for every token, so that the engine only has to join the results."""

# With `from __future__ import annotations`, NamedTuple would compile each annotation, which slows the import.
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

from fastbpe import _core
from fastbpe._compile import table_cache
from fastbpe._spec.models import DECODE_ONLY, ORDINARY, DeferredTokens, MergeList, PackedTokens
from fastbpe._spec.steps import DecoderStep, Decoding, DropFromFirst, EndWords, JoinWords, Replace, ToBytes
from fastbpe._util import lazy

if TYPE_CHECKING:
    from fastbpe._spec import byte_level
else:
    byte_level = lazy.Module("fastbpe._spec.byte_level")

_CLEANED = {
    " .": ".", " ?": "?", " !": "!", " ,": ",", " ' ": "'", " n't": "n't", " 'm": "'m", " do not": " don't",
    " 's": "'s", " 've": "'ve", " 're": "'re",
}  # fmt: skip


class Rules(NamedTuple):
    """What depends on where a token stands. See DecodeRules in decode.pxi."""

    strips_space: bool  # from the first token, unless it has a first form or is in `keep_space`
    keep_space: tuple[int, ...]
    skips_end_characters: bool
    strips_until_text: bool
    replaces_each_byte: bool  # invalid UTF-8 gives a U+FFFD for each byte
    first_may_be_empty: bool = False  # otherwise a token with no text does not count as the first
    drops_last_space: bool = False
    first_forms: _core.Vocabulary | None = None


def rules_of(decoding: Decoding, replaces_each_byte: bool) -> Rules:
    return Rules(
        decoding.strips_space,
        decoding.keep_space,
        decoding.skips_end_characters,
        decoding.strips_until_text,
        replaces_each_byte,
    )


def _replaced(texts: list[str], old: str, new: str) -> list[str]:
    return [text.replace(old, new) for text in texts] if old in "\0".join(texts) else texts


def _rewritten(texts: list[str], step: DecoderStep, first: bool, last: bool) -> list[str]:
    if isinstance(step, Replace):
        return _replaced(texts, step.old, step.new)
    if isinstance(step, DropFromFirst) and first:
        return _replaced(texts, step.character, "")
    if isinstance(step, EndWords):
        return _replaced(texts, step.suffix, "" if last else " ")
    if isinstance(step, JoinWords):
        if not first:
            prefix = step.prefix
            texts = [
                " " + text if prefix is None or not text.startswith(prefix) else text[len(prefix) :] for text in texts
            ]
        if step.cleans:
            for old, new in _CLEANED.items():
                texts = _replaced(texts, old, new)
    return texts


def _decoded(
    texts: list[str], steps: tuple[DecoderStep, ...], *, first: bool = False, last: bool = False
) -> list[bytes]:
    for step in steps:
        texts = _rewritten(texts, step, first, last)
    if ToBytes("ByteLevel") in steps:
        return list(map(byte_level.to_bytes_or_utf8, texts))
    if ToBytes("ByteFallback") in steps:
        return [
            bytes([byte_level.FALLBACK_BYTES[text]]) if text in byte_level.FALLBACK_BYTES else text.encode()
            for text in texts
        ]
    return list(map(str.encode, texts))


def _packed(texts: Mapping[int, bytes], findable: Collection[int] = ()) -> PackedTokens:
    uses = bytes([ORDINARY if token in findable else DECODE_ONLY for token in texts])
    return PackedTokens.from_tokens(texts, MergeList(b"", uses, by_character=False, whole_pieces=False))


class _Tokens:
    """The decoded tokens, which are worked out only if their tables are not cached."""

    def __init__(self, decoding: Decoding, names: Callable[[], Mapping[int, str]], special: Collection[int]) -> None:
        self._decoding = decoding
        self._get_names = names
        self._special = set(special)

    @lazy.cached
    def _names(self) -> dict[int, str]:
        return dict(sorted(self._get_names().items()))

    def _texts(self, *, first: bool = False, last: bool = False) -> list[bytes]:
        return _decoded(list(self._names.values()), self._decoding.steps, first=first, last=last)

    @lazy.cached
    def _usual(self) -> list[bytes]:
        suffix = self._decoding.end_of_word.encode()
        return [text.replace(suffix, b" ") for text in self._texts()] if suffix else self._texts()

    def in_the_middle(self) -> PackedTokens:
        if any(isinstance(step, EndWords) for step in self._decoding.steps):
            for name, last, text in zip(self._names.values(), self._texts(last=True), self._usual, strict=True):
                if last != text.removesuffix(b" ") or not text:
                    raise ValueError(f"the decoder BPEDecoder is not supported with the token {name!r:.60}.")
        texts = dict(zip(self._names, self._usual, strict=True))
        texts |= {token: text.encode() for token, text in self._decoding.texts}
        # Where several tokens have one text, looking it up gives the first.
        findable = {text: token for token, text in reversed(texts.items()) if text and token not in self._special}
        return _packed(texts, set(findable.values()))

    def at_the_start(self) -> PackedTokens:
        """Only those that do more there than lose a space. If there are none, it has an id that no token has."""
        firsts = zip(self._names, self._texts(first=True), self._usual, strict=True)
        others = {token: first for token, first, text in firsts if first != text.removeprefix(b" ")}
        return _packed(others or {min(set(range(len(self._names) + 1)) - self._names.keys()): b""})


def compile_decoder(
    decoding: Decoding, names: Callable[[], Mapping[int, str]], special: Collection[int], key: bytes, store: bool
) -> tuple[_core.Vocabulary, Rules]:
    """Returns each token's text in the middle of a sequence, and the rules for the ends.

    `key` stands for all of the other arguments. With `store`, the table cache is used.
    """
    tokens = _Tokens(decoding, names, special)
    steps = decoding.steps
    rules = rules_of(decoding, ToBytes("ByteFallback") in steps)
    if decoding.end_of_word or any(isinstance(step, EndWords) for step in steps):
        rules = rules._replace(drops_last_space=True)
    if any(isinstance(step, (JoinWords, DropFromFirst)) for step in steps):
        first_forms = table_cache.vocabulary_for(DeferredTokens([key, b"first"], tokens.at_the_start), store)
        rules = rules._replace(strips_space=True, first_may_be_empty=True, first_forms=first_forms)
    return table_cache.vocabulary_for(DeferredTokens([key, b"middle"], tokens.in_the_middle), store), rules
