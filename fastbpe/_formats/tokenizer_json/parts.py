"""A tokenizer in the terms of `tokenizers`, as typed values, and the Spec that it stands for.

The reader of tokenizer.json gives these parts. So do the other formats whose models run in that library.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from fastbpe._formats.common import added_tokens
from fastbpe._formats.tokenizer_json import decoders, merges, preparation
from fastbpe._formats.tokenizer_json.decoders import Decoder
from fastbpe._formats.tokenizer_json.json_models import ListedBpe, ListedModel, ListedUnigram
from fastbpe._formats.tokenizer_json.normalizers import Normalizer
from fastbpe._formats.tokenizer_json.pre_tokenizers import ByteLevel, PreTokenizer
from fastbpe._spec import AddedToken, Side, Spec, byte_level
from fastbpe._spec.models import Bpe, DeferredTokens, Model, PackedTokens
from fastbpe._spec.steps import SPACE_MARK, Decoding, MarkSpaces
from fastbpe._spec.template import Template


class Parts(NamedTuple):
    model: ListedModel
    normalizers: tuple[Normalizer, ...] = ()
    pre_tokenizers: tuple[PreTokenizer, ...] = ()
    decoders: tuple[Decoder, ...] | None = None
    template: Template = Template()
    added_tokens: tuple[AddedToken, ...] = ()
    data: bytes = b""  # for plain BPE, bytes that differ between any two vocabularies; they key its compiled tables
    pad_token: str | None = None
    pad_token_id: int | None = None
    padding_side: Side | None = None
    truncation_side: Side | None = None

    @property
    def size(self) -> int:
        return len(self.model.names if isinstance(self.model, ListedUnigram) else self.model.vocab)

    @property
    def is_byte_level(self) -> bool:
        return any(isinstance(step, ByteLevel) for step in self.pre_tokenizers)

    def adding(self, tokens: Iterable[AddedToken]) -> Parts:
        """Returns these parts with more added tokens, which get their ids as in tokenizers."""
        return self._replace(added_tokens=added_tokens.add(self.added_tokens, tokens, self.model.vocab.get, self.size))


def _is_plain(model: ListedBpe, is_byte_level: bool, marks_spaces: bool) -> bool:
    """Tells whether every token is a run of text, and no text is unknown."""
    vocab = model.vocab
    if model.prefix or model.suffix:
        return False
    if is_byte_level:
        used = (shown for shown, byte in byte_level.BYTE_OF_CHARACTER.items() if byte in merges.UTF8_BYTES)
        return (not model.byte_fallback and model.unknown is None) or all(shown in vocab for shown in used)
    has_bytes = all(
        name in vocab or (byte < 0x80 and chr(byte) in vocab)
        for name, byte in byte_level.FALLBACK_BYTES.items()
        if byte in merges.UTF8_BYTES
    )
    return model.byte_fallback and has_bytes and not model.whole_pieces and (SPACE_MARK in vocab or not marks_spaces)


def _plain_bpe(model: ListedBpe, parts: Parts, is_byte_level: bool, marks_spaces: bool) -> Bpe:
    def convert() -> PackedTokens:
        return merges.pack(
            model.vocab,
            merges.resolve(model.merges, model.vocab),
            parts.added_tokens,
            by_character=not is_byte_level,
            marks_spaces=marks_spaces,
            whole_pieces=model.whole_pieces,
        )

    in_vocab = ascii([token for token in parts.added_tokens if token.text in model.vocab]).encode()
    return Bpe(DeferredTokens([parts.data, in_vocab], convert))


def _model_and_decoding(parts: Parts, prepared: preparation.Preparation) -> tuple[Model, Decoding]:
    model = parts.model
    marks_spaces = prepared.normalization.find(MarkSpaces) is not None
    if isinstance(model, ListedBpe) and _is_plain(model, prepared.byte_level, marks_spaces):
        decoding = decoders.for_plain_bpe(parts.decoders, prepared.normalization, prepared.byte_level)
        if decoding is not None:
            return _plain_bpe(model, parts, prepared.byte_level, marks_spaces), decoding
    return model.to_model(prepared.byte_level), decoders.to_decoding(parts.decoders)


def to_spec(name: str, parts: Parts) -> Spec:
    added_tokens.check_ids_are_free(parts.added_tokens, parts.model.vocab)
    prepared = preparation.prepare(parts.normalizers, parts.pre_tokenizers)
    model, decoding = _model_and_decoding(parts, prepared)
    before, after = parts.template.before, parts.template.after
    return Spec(
        name,
        prepared.pattern,
        model,
        parts.added_tokens,
        prepared.normalization,
        decoding,
        parts.template,
        bos_token_id=before[0] if before else None,
        eos_token_id=after[-1] if after else None,
        pad_token_id=parts.pad_token_id,
        padding_side=parts.padding_side or "right",
        truncation_side=parts.truncation_side or "right",
    )
