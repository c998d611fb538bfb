"""Reading the tokenizer.json of Hugging Face's `tokenizers`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from fastbpe._formats import added_tokens
from fastbpe._formats.fields import check_keys, field, unsupported
from fastbpe._formats.folder import class_steps, folder_rules
from fastbpe._formats.folder.settings import Settings
from fastbpe._formats.model_file import LoadOptions, ModelFile
from fastbpe._formats.tokenizer_json import (
    decoders,
    json_models,
    json_version_2,
    merges,
    post_processors,
    pre_tokenizers,
)
from fastbpe._spec import (
    SPACE_MARK,
    AddedToken,
    DeferredTokens,
    MarkSpaces,
    PackedTokens,
    Side,
    Spec,
    TokenSource,
    byte_level,
)
from fastbpe._spec.stored import version_1

_STEPS = ("normalizer", "pre_tokenizer", "decoder")
_KEYS = ("version", "truncation", "padding", "added_tokens", "post_processor", "model", *_STEPS)


def _is_plain_bpe(model: dict[str, Any], vocab: dict[str, int], is_byte_level: bool, marks_spaces: bool) -> bool:
    """Whether every token is a run of text, and no text is unknown."""
    if model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
        return False
    fallback = field(model, "byte_fallback", bool, False)
    if is_byte_level:
        used = (shown for shown, byte in byte_level.BYTE_OF_CHARACTER.items() if byte in merges.UTF8_BYTES)
        return not (fallback or model.get("unk_token") is not None) or all(shown in vocab for shown in used)
    used = (name for name, byte in byte_level.FALLBACK_BYTES.items() if byte in merges.UTF8_BYTES)
    has_bytes = all(name in vocab or (name < "<0x80>" and chr(int(name[1:5], 16)) in vocab) for name in used)
    return fallback and has_bytes and not model.get("ignore_merges") and (SPACE_MARK in vocab or not marks_spaces)


def _added_tokens(
    tokenizer: dict[str, Any], vocab: dict[str, int], size: int, settings: Settings, class_tokens: Mapping[str, Any]
) -> tuple[AddedToken, ...]:
    own = added_tokens.add_tokens((), field(tokenizer, "added_tokens", list, []), vocab.get, size)
    padding = tokenizer.get("padding") if settings.folder is not None else None
    defaults = {"pad_token": field(padding, "pad_token", str)} if padding else {}
    defaults |= class_tokens
    tokens = settings.add_tokens(own, vocab.get, size, defaults=defaults, listed=settings.listed_over(own))
    added_tokens.check_ids_are_free(tokens, vocab)
    return tokens


def _version_of(tokenizer: dict[str, Any]) -> str | None:
    if (version := tokenizer.get("version")) not in (None, "1.0", "2.0"):
        unsupported(f"version {version!r:.40} of tokenizer.json")
    return version


def to_spec(
    name: str,
    tokenizer: dict[str, Any],
    data: bytes,
    settings: Settings | None = None,
    class_tokens: Mapping[str, Any] | None = None,
) -> Spec:
    """Truncation and padding are left out: they are settings of a call, and no part of a model.

    `data` must differ between any two vocabularies.
    """
    if _version_of(tokenizer) == "2.0":
        tokenizer = json_version_2.as_version_1(tokenizer)
    check_keys(tokenizer, _KEYS, "tokenizer.json")
    model = field(tokenizer, "model", dict)
    kind = json_models.type_of(model)
    vocab, names = json_models.names_of(model, kind)
    normalization, pattern, is_byte_level = pre_tokenizers.read_preparation(tokenizer)
    marks_spaces = normalization.find(MarkSpaces) is not None
    template = post_processors.read(tokenizer.get("post_processor"))
    settings = Settings(None) if settings is None else settings
    added = _added_tokens(tokenizer, vocab, len(names or vocab), settings, class_tokens or {})

    def convert() -> PackedTokens:
        return merges.pack(
            vocab,
            merges.resolve(field(model, "merges", list), vocab),
            added,
            by_character=not is_byte_level,
            marks_spaces=marks_spaces,
            whole_pieces=field(model, "ignore_merges", bool, False),
        )

    is_plain = kind == "BPE" and _is_plain_bpe(model, vocab, is_byte_level, marks_spaces)
    tokens: TokenSource
    if is_plain and (decoding := decoders.for_plain_bpe(tokenizer, normalization, is_byte_level)):
        in_vocab = ascii([token for token in added if token.text in vocab]).encode()
        tokens, piece_model = DeferredTokens([data, in_vocab], convert), None
    else:
        decoding, tokens = decoders.read(tokenizer), json_models.pack_names(vocab, names)
        piece_model = json_models.read(model, kind, vocab, is_byte_level)
    bos, eos = template.before[0] if template.before else None, template.after[-1] if template.after else None
    pad = field(field(tokenizer, "padding", dict, {}), "pad_id", int, None)
    spec = Spec(name, pattern, tokens, {}, added, normalization, decoding, bos, eos, template, None, piece_model, pad)
    return (
        spec if version_1.holds(spec) else spec._replace(source=json.dumps({key: tokenizer.get(key) for key in _STEPS}))
    )


def detect(file: ModelFile) -> bool:
    return isinstance(file.json.get("model"), dict) or "added_tokens" in file.json or "pre_tokenizer" in file.json


def _stored_side(tokenizer: dict[str, Any], name: str) -> Side | None:
    sides: dict[str, Side] = {"Left": "left", "Right": "right"}
    return sides.get(str(field(tokenizer, name, dict, {}).get("direction")))


def read(file: ModelFile, options: LoadOptions) -> Spec:
    if _version_of(file.json) == "2.0":
        is_byte_level = field(field(file.json, "model", dict), "byte_level", bool, False)
    else:
        is_byte_level = class_steps.has_step(file.json, "pre_tokenizer", "ByteLevel")
    settings = options.folder_settings()
    tokenizer_class = settings.tokenizer_class(is_byte_level=is_byte_level)
    class_tokens = {} if tokenizer_class.is_overruled else settings.default_tokens(tokenizer_class)
    tokenizer = class_steps.with_class_steps(file.json, tokenizer_class, settings)
    spec = to_spec(file.name, tokenizer, file.data, settings, class_tokens)
    vocab = file.json["model"]["vocab"]
    ids = vocab if isinstance(vocab, dict) else {name: token for token, (name, _) in enumerate(vocab)}
    spec = spec._replace(truncation_side=_stored_side(file.json, "truncation") or "right")
    class_beside = options.settings.tokenizer_class(is_byte_level=is_byte_level)
    spec = options.settings.with_roles(spec, ids, class_beside, _stored_side(file.json, "padding"))
    spec = folder_rules.with_class(spec, tokenizer_class, settings, ids, file_has_template=True)
    return folder_rules.with_prefix_space(spec, tokenizer_class, settings)
