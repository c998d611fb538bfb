"""Reading the tokenizer.json of Hugging Face's `tokenizers`, if its model is BPE."""

from __future__ import annotations

import json
from typing import Any

from fastbpe._formats import added_tokens, byte_level, json_steps, merges, pre_tokenizers
from fastbpe._formats.fields import check_keys, field, unsupported
from fastbpe._formats.model_file import LoadOptions, ModelFile
from fastbpe._formats.settings import Settings
from fastbpe._spec import AddedToken, DeferredTokens, MarkSpaces, PackedTokens, Spec, version_1

_KEYS = (
    "version", "truncation", "padding", "added_tokens", "normalizer", "pre_tokenizer", "post_processor", "decoder",
    "model",
)  # fmt: skip
_MODEL_KEYS = (
    "type", "vocab", "merges", "dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix", "fuse_unk",
    "byte_fallback", "ignore_merges",
)  # fmt: skip


def _model_type(model: dict[str, Any]) -> str:
    """Old files do not say."""
    if "merges" in model:
        guess = "BPE"
    elif isinstance(model.get("vocab"), list):
        guess = "Unigram"
    else:
        guess = "WordPiece" if "max_input_chars_per_word" in model else "WordLevel"
    return str(field(model, "type", str, guess))


def _check_model(model: dict[str, Any], vocab: dict[str, int], is_byte_level: bool) -> None:
    for option in ("dropout", "continuing_subword_prefix", "end_of_word_suffix"):
        if model.get(option):
            unsupported(f"BPE with {option} ({model[option]!r:.40})")
    fallback = field(model, "byte_fallback", bool, False)
    if not is_byte_level and not fallback:
        unsupported("BPE with neither the ByteLevel pre-tokenizer nor byte_fallback")
    if not is_byte_level and model.get("ignore_merges"):
        unsupported("ignore_merges together with byte_fallback")
    if is_byte_level and (fallback or model.get("unk_token") is not None):
        for character, byte in byte_level.BYTE_OF_CHARACTER.items():
            if byte in merges.UTF8_BYTES and character not in vocab:
                unsupported(f"unk_token or byte_fallback in a byte-level model, for its missing byte 0x{byte:02x},")


def _check_version_and_keys(tokenizer: dict[str, Any]) -> None:
    if (version := tokenizer.get("version")) not in (None, "1.0"):
        unsupported(f"version {version!r:.40} of tokenizer.json")
    check_keys(tokenizer, _KEYS, "tokenizer.json")


def _added_tokens(tokenizer: dict[str, Any], vocab: dict[str, int], settings: Settings) -> tuple[AddedToken, ...]:
    own = added_tokens.add_tokens((), field(tokenizer, "added_tokens", list, []), vocab.get, len(vocab))
    padding = tokenizer.get("padding") if settings.folder is not None else None
    defaults = {"pad_token": field(padding, "pad_token", str)} if padding else {}
    tokens = settings.add_tokens(own, vocab.get, len(vocab), defaults=defaults, listed=settings.listed_over(own))
    added_tokens.check_ids_are_free(tokens, vocab)
    return tokens


def to_spec(name: str, tokenizer: dict[str, Any], data: bytes, settings: Settings | None = None) -> Spec:
    """Truncation and padding are left out: they are settings of a call, and no part of a model."""
    _check_version_and_keys(tokenizer)
    model = field(tokenizer, "model", dict)
    if _model_type(model) != "BPE":
        unsupported(f"the {_model_type(model):.40} model")
    check_keys(model, _MODEL_KEYS, "the model")
    vocab, listed = field(model, "vocab", dict), field(model, "merges", list)
    merges.check_vocab(vocab)
    normalization, pattern, is_byte_level = pre_tokenizers.read_preparation(tokenizer)
    _check_model(model, vocab, is_byte_level)
    decoding = json_steps.read_decoding(tokenizer, normalization, is_byte_level)
    template = json_steps.read_template(tokenizer.get("post_processor"))
    added = _added_tokens(tokenizer, vocab, Settings(None) if settings is None else settings)

    def convert() -> PackedTokens:
        return merges.pack(
            vocab,
            merges.checked_pairs(listed, vocab),
            added,
            by_character=not is_byte_level,
            marks_spaces=normalization.find(MarkSpaces) is not None,
            whole_pieces=field(model, "ignore_merges", bool, False),
        )

    bos, eos = template.before[0] if template.before else None, template.after[-1] if template.after else None
    tokens = DeferredTokens([data, ascii([token for token in added if token.text in vocab]).encode()], convert)
    spec = Spec(name, pattern, tokens, {}, added, normalization, decoding, bos, eos, template)
    if version_1.holds(spec):
        return spec
    return spec._replace(
        source=json.dumps({key: tokenizer.get(key) for key in ("normalizer", "pre_tokenizer", "decoder")})
    )


def detect(file: ModelFile) -> bool:
    return isinstance(file.json.get("model"), dict) or "added_tokens" in file.json or "pre_tokenizer" in file.json


def read(file: ModelFile, options: LoadOptions) -> Spec:
    spec = to_spec(file.name, file.json, file.data, options.folder_settings())
    return options.settings.with_markers(spec, file.json["model"]["vocab"])
