"""Reading the tokenizer.json of Hugging Face's `tokenizers`, if its model is BPE."""

from __future__ import annotations

import json
from typing import Any

from fastbpe.formats import byte_level, json_steps, merges
from fastbpe.formats.fields import damaged, field, unsupported
from fastbpe.spec import AddedToken, DeferredTokens, PackedTokens, Spec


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


def read_added_token(entry: Any, token_id: int) -> AddedToken:
    special = field(entry, "special", bool, False)
    flags = (field(entry, flag, bool, False) for flag in ("single_word", "lstrip", "rstrip"))
    normalized = field(entry, "normalized", bool, not special)
    return AddedToken(field(entry, "content", str), token_id, special, normalized, *flags)


def _added_tokens(entries: list[Any], vocab: dict[str, int]) -> tuple[AddedToken, ...]:
    """As in tokenizers, a token that is not in the vocabulary takes the next id, whatever the file says."""
    tokens: dict[str, AddedToken] = {}
    next_id, taken = len(vocab), set(vocab.values())
    for entry in entries:
        text = field(entry, "content", str)
        if text in tokens or text in vocab:
            token = read_added_token(entry, tokens[text].id if text in tokens else vocab[text])
            tokens[text] = token._replace(special=token.special or tokens.get(text, token).special)
        elif text:
            if next_id in taken:
                damaged(f"the added token {text!r:.60} gets the id {next_id}, which another token has")
            tokens[text] = read_added_token(entry, next_id)
            next_id += 1
    tokens.pop("", None)
    return tuple(tokens.values())


def to_spec(name: str, tokenizer: dict[str, Any], data: bytes) -> Spec:
    """Truncation and padding are left out: they are settings of a call, and no part of a model."""
    model = field(tokenizer, "model", dict)
    if _model_type(model) != "BPE":
        unsupported(f"the {_model_type(model):.40} model")
    vocab, listed = field(model, "vocab", dict), field(model, "merges", list)
    merges.check_vocab(vocab)
    shape, pattern, is_byte_level = preparation = json_steps.read_preparation(tokenizer)
    _check_model(model, vocab, is_byte_level)
    decoding, frame = json_steps.read_decoding(tokenizer, preparation), json_steps.read_frame(tokenizer)
    added = _added_tokens(field(tokenizer, "added_tokens", list, []), vocab)

    def convert() -> PackedTokens:
        return merges.pack(
            vocab,
            merges.checked_pairs(listed, vocab),
            added,
            by_character=not is_byte_level,
            marks_spaces=shape.space_mark != "none",
            whole_pieces=field(model, "ignore_merges", bool, False),
        )

    bos, eos = frame.before[0] if frame.before else None, frame.after[-1] if frame.after else None
    post_processor = json.dumps(tokenizer["post_processor"]) if tokenizer.get("post_processor") else None
    return Spec(name, pattern, DeferredTokens([data], convert), {}, added, shape, decoding, bos, eos, post_processor)
