"""Writing a Spec as a tokenizer.json that gives the same ids in `tokenizers`."""

from __future__ import annotations

import json
import struct
from typing import Any

from fastbpe._compile.splitting.charsets import CharSet
from fastbpe._compile.splitting.oniguruma_syntax import OnigurumaParser
from fastbpe._compile.splitting.rust_syntax import Parser
from fastbpe._formats import byte_level
from fastbpe._spec import (
    DECODE_ONLY,
    FALLBACK,
    ORDINARY,
    SPACE_MARK,
    AddedToken,
    MergeList,
    Shape,
    Spec,
    Split,
    patterns,
)


def _sequence(members: str, steps: list[dict[str, Any]]) -> dict[str, Any] | None:
    return {"type": "Sequence", members: steps} if len(steps) > 1 else next(iter(steps), None)


def _byte_level(prefix: bool = False, use_regex: bool = False) -> dict[str, Any]:
    return {"type": "ByteLevel", "add_prefix_space": prefix, "trim_offsets": False, "use_regex": use_regex}


def _replace(old: str, new: str) -> dict[str, Any]:
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def _reading(parser: Parser) -> list[str | tuple[int, ...]]:
    return [part.edges if isinstance(part, CharSet) else part for part in parser.parts]


def _splits(pattern: str | tuple[Split, ...]) -> tuple[Split, ...]:
    if not isinstance(pattern, str):
        return pattern
    if pattern in patterns.NATIVE:
        if patterns.NATIVE[pattern].family == "gpt2":
            return (Split(patterns.GPT2_ORIGINAL),)
        return (Split(patterns.CL100K_PORTABLE if pattern == patterns.CL100K else pattern),)
    if _reading(OnigurumaParser(pattern)) != _reading(Parser(pattern)):
        raise ValueError("its split pattern would mean something else there, because of ^, $ or a + after braces")
    # As in tiktoken, text that nothing matches is dropped.
    return (Split(pattern, "Removed", invert=True),)


def _split_step(split: Split) -> dict[str, Any]:
    if split.pattern is None:
        return {"type": "Digits", "individual_digits": split.behavior == "Isolated"}
    return {"type": "Split", "pattern": {"Regex": split.pattern}, "behavior": split.behavior, "invert": split.invert}


def _normalizers(shape: Shape) -> list[dict[str, Any]]:
    steps: list[dict[str, Any]] = [{"type": shape.normal_form}] * bool(shape.normal_form)
    early = shape.space_mark == "early"
    steps += [{"type": "Prepend", "prepend": SPACE_MARK if early else " "}] * shape.prepend
    return steps + [_replace(" ", SPACE_MARK)] * early


def _pre_tokenizers(shape: Shape, splits: tuple[Split, ...], by_character: bool) -> list[dict[str, Any]]:
    if by_character:
        before_blanks = splits[:1] == patterns.BEFORE_BLANKS
        if shape.space_mark == "none" or (shape.space_mark == "early" and shape.prefix == "never"):
            return list(map(_split_step, splits))
        first = {"type": "Metaspace", "replacement": SPACE_MARK, "prepend_scheme": shape.prefix, "split": before_blanks}
        return [first, *map(_split_step, splits[before_blanks:])]
    use_regex = splits[-1:] == (Split(patterns.GPT2_ORIGINAL),)
    steps = list(map(_split_step, splits[: len(splits) - use_regex]))
    if steps and shape.prefix != "never":
        raise ValueError("there, a prefix space would go before every piece of its pattern")
    return [*steps, _byte_level(shape.prefix != "never", use_regex)]


def _decoders(spec: Spec, by_character: bool) -> list[dict[str, Any]]:
    strip = [{"type": "Strip", "content": " ", "start": 1, "stop": 0}] * spec.decoding.strips_space
    if not by_character:
        return [_byte_level(), *[{"type": "Fuse"}] * len(strip), *strip]
    replace = [_replace(SPACE_MARK, " ")] * (spec.shape.space_mark != "none")
    return [*replace, {"type": "ByteFallback"}, {"type": "Fuse"}, *strip]


def _model(spec: Spec, merge_list: MergeList, added: list[AddedToken]) -> dict[str, Any]:
    def spell(text: bytes, use: int = ORDINARY) -> str:
        if use == FALLBACK:
            return f"<0x{text[0]:02X}>"
        if use == DECODE_ONLY:
            return text.decode()
        if not merge_list.by_character:
            return byte_level.to_text(text)
        return text.decode().replace(" ", " " if spec.shape.space_mark == "none" else SPACE_MARK)

    tokens = spec.tokens.packed().by_id()
    names = {token: spell(text, use) for (token, text), use in zip(tokens.items(), merge_list.uses, strict=True)}
    if len({token.id for token in added}) < len(added):
        raise ValueError("two of its special tokens share an id")
    # tokenizers numbers added tokens itself, after the vocabulary, unless they are in it.
    new = [token.id for token in added if token.id not in names]
    in_turn = new == list(range(len(names), len(names) + len(new)))
    for token in added:
        if (token.id in names or not in_turn) and names.setdefault(token.id, token.text) != token.text:
            raise ValueError(f"the special token {token.text!r} shares its id with another token")
    vocab = {names[token]: token for token in sorted(names)}
    for token_id, name in [*names.items(), *((token.id, token.text) for token in added)]:
        if vocab.get(name, token_id) != token_id:
            raise ValueError(f"two of its tokens would be spelled alike there, as {name!r:.60}")
    merges = [
        [spell(tokens[token][:split]), spell(tokens[token][split:])]
        for token, split, _ in struct.iter_unpack("<3I", merge_list.merges)
    ]
    options = {"dropout": None, "unk_token": None, "continuing_subword_prefix": None, "end_of_word_suffix": None}
    flags = {"fuse_unk": False, "byte_fallback": merge_list.by_character, "ignore_merges": merge_list.whole_pieces}
    return {"type": "BPE", **options, **flags, "vocab": vocab, "merges": merges}


def serialize(spec: Spec, merge_list: MergeList) -> bytes:
    """Raises ValueError, with the reason, if the format cannot hold the model."""
    if spec.shape.bare_tokens:
        raise ValueError("the format cannot hold SentencePiece's rules for tied scores, user symbols and decoding")
    if spec.shape.python_unicode:
        raise ValueError("it normalises by Python's version of Unicode, and tokenizers by version 9")
    added = [*(AddedToken(text, token, True) for text, token in spec.special_tokens.items()), *spec.added_tokens]
    added.sort(key=lambda token: token.id)
    by_character = merge_list.by_character
    tokenizer = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            {"id": token.id, "content": token.text, **dict(zip(token._fields[2:], token[2:], strict=True))}
            for token in added
        ],
        "normalizer": _sequence("normalizers", _normalizers(spec.shape)),
        "pre_tokenizer": _sequence("pretokenizers", _pre_tokenizers(spec.shape, _splits(spec.pattern), by_character)),
        "post_processor": json.loads(spec.post_processor or "null"),
        "decoder": _sequence("decoders", _decoders(spec, by_character)),
        "model": _model(spec, merge_list, added),
    }
    return json.dumps(tokenizer, ensure_ascii=False).encode()
