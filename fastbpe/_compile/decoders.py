"""Runs a model's decoder once for every token, so that the engine only has to join the results."""

# With `from __future__ import annotations`, NamedTuple would compile each annotation, which slows the import.
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

from fastbpe import _core
from fastbpe._spec.models import DECODE_ONLY, ORDINARY, MergeList, PackedTokens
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


def _table(texts: Mapping[int, bytes], findable: Collection[int] = ()) -> _core.Vocabulary:
    uses = bytes([ORDINARY if token in findable else DECODE_ONLY for token in texts])
    packed = PackedTokens.from_tokens(texts, MergeList(b"", uses, by_character=False, whole_pieces=False))
    return _core.compile_vocabulary(packed.text, packed.lengths, packed.ids, bytes(32), packed.merge_list)


def compile_decoder(
    decoding: Decoding, names: Mapping[int, str], special: Collection[int]
) -> tuple[_core.Vocabulary, Rules]:
    """Returns each token's text in the middle of a sequence, and the rules for the ends."""
    ids = sorted(names)
    steps = decoding.steps
    forms = list(map(names.__getitem__, ids))
    usual = _decoded(forms, steps)
    rules = rules_of(decoding, ToBytes("ByteFallback") in steps)
    if decoding.end_of_word:
        usual = [text.replace(decoding.end_of_word.encode(), b" ") for text in usual]
        rules = rules._replace(drops_last_space=True)
    if any(isinstance(step, (JoinWords, DropFromFirst)) for step in steps):
        firsts = zip(ids, _decoded(forms, steps, first=True), usual, strict=True)
        others = {token: first for token, first, text in firsts if first != text.removeprefix(b" ")}
        rules = rules._replace(
            strips_space=True, first_may_be_empty=True, first_forms=_table(others) if others else None
        )
    if any(isinstance(step, EndWords) for step in steps):
        for form, last, text in zip(forms, _decoded(forms, steps, last=True), usual, strict=True):
            if last != text.removesuffix(b" ") or not text:
                raise ValueError(f"the decoder BPEDecoder is not supported with the token {form!r:.60}.")
        rules = rules._replace(drops_last_space=True)
    texts = dict(zip(ids, usual, strict=True)) | {token: text.encode() for token, text in decoding.texts}
    # Where several tokens have one text, looking it up gives the first.
    findable = {text: token for token, text in reversed(texts.items()) if text and token not in special}
    return _table(texts, set(findable.values())), rules
