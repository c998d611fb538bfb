"""Writing a Spec as a tokenizer.json that gives the same ids in `tokenizers`."""

from __future__ import annotations

import itertools
import json
import struct
from collections.abc import Iterator
from typing import Any

from fastbpe._compile.splitting import dialects
from fastbpe._formats.tokenizer_json import json_models
from fastbpe._spec import (
    DECODE_ONLY,
    FALLBACK,
    ORDINARY,
    SPACE_MARK,
    AddedToken,
    MarkSpaces,
    MergeList,
    Normalization,
    PrefixSpace,
    Spec,
    Split,
    UnicodeForm,
    byte_level,
    patterns,
)


def _sequence(members: str, steps: list[dict[str, Any]]) -> dict[str, Any] | None:
    return {"type": "Sequence", members: steps} if len(steps) > 1 else next(iter(steps), None)


def _byte_level(prefix: bool = False, use_regex: bool = False) -> dict[str, Any]:
    return {"type": "ByteLevel", "add_prefix_space": prefix, "trim_offsets": False, "use_regex": use_regex}


def _replace(old: str, new: str) -> dict[str, Any]:
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def _splits(pattern: str | tuple[Split, ...]) -> tuple[Split, ...]:
    if not isinstance(pattern, str):
        return pattern
    if pattern in patterns.NATIVE:
        if patterns.NATIVE[pattern].family == "gpt2":
            return (Split(patterns.GPT2_ORIGINAL),)
        return (Split(patterns.CL100K_PORTABLE if pattern == patterns.CL100K else pattern),)
    if not dialects.mean_the_same(pattern):
        raise ValueError("its split pattern would mean something else there, as ^, $, \\w and a + after braces do")
    # As in tiktoken, text that nothing matches is dropped.
    return (Split(pattern, "Removed", invert=True),)


def _split_step(split: Split) -> dict[str, Any]:
    if split.pattern is None:
        return {"type": "Digits", "individual_digits": split.behavior == "Isolated"}
    return {"type": "Split", "pattern": {"Regex": split.pattern}, "behavior": split.behavior, "invert": split.invert}


def _normalizers(normalization: Normalization) -> Iterator[dict[str, Any]]:
    for step in normalization.steps:
        if isinstance(step, UnicodeForm):
            yield {"type": step.form}
        elif isinstance(step, PrefixSpace):
            yield {"type": "Prepend", "prepend": SPACE_MARK if MarkSpaces() in normalization.steps else " "}
        else:
            yield _replace(" ", SPACE_MARK)


def _pre_tokenizers(
    normalization: Normalization, splits: tuple[Split, ...], by_character: bool
) -> list[dict[str, Any]]:
    prefix = next((step for step in normalization.late_steps if isinstance(step, PrefixSpace)), None)
    if by_character:
        if not normalization.late_steps:
            return list(map(_split_step, splits))
        before_blanks = splits[:1] == patterns.BEFORE_BLANKS
        scheme = "never" if prefix is None else "first" if prefix.first_only else "always"
        first = {"type": "Metaspace", "replacement": SPACE_MARK, "prepend_scheme": scheme, "split": before_blanks}
        return [first, *map(_split_step, splits[before_blanks:])]
    use_regex = splits[-1:] == (Split(patterns.GPT2_ORIGINAL),)
    steps = list(map(_split_step, splits[: len(splits) - use_regex]))
    if steps and prefix:
        raise ValueError("in that format, a prefix space would go before every piece of its pattern")
    return [*steps, _byte_level(prefix is not None, use_regex)]


def _decoders(spec: Spec, by_character: bool) -> Iterator[dict[str, Any]]:
    if by_character and spec.normalization.find(MarkSpaces) is not None:
        yield _replace(SPACE_MARK, " ")
    yield {"type": "ByteFallback"} if by_character else _byte_level()
    if by_character or spec.decoding.strips_space:
        yield {"type": "Fuse"}
    if spec.decoding.strips_space:
        yield {"type": "Strip", "content": " ", "start": 1, "stop": 0}


def _model(spec: Spec, merge_list: MergeList, added: list[AddedToken]) -> dict[str, Any]:
    space = SPACE_MARK if spec.normalization.find(MarkSpaces) else " "

    def spell(text: bytes, use: int = ORDINARY) -> str:
        if use == FALLBACK:
            return f"<0x{text[0]:02X}>"
        if use == DECODE_ONLY:
            return text.decode()
        if not merge_list.by_character:
            return byte_level.to_text(text)
        return text.decode().replace(" ", space)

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
            raise ValueError(f"two of its tokens would have the same string form there, {name!r:.60}")
    merges = [
        [spell(tokens[token][:split]), spell(tokens[token][split:])]
        for token, split, _ in struct.iter_unpack("<3I", merge_list.merges)
    ]
    options = {"dropout": None, "unk_token": None, "continuing_subword_prefix": None, "end_of_word_suffix": None}
    flags = {"fuse_unk": False, "byte_fallback": merge_list.by_character, "ignore_merges": merge_list.whole_pieces}
    return {"type": "BPE", **options, **flags, "vocab": vocab, "merges": merges}


def _check_added_ids(spec: Spec, added: list[AddedToken]) -> None:
    """tokenizers numbers added tokens itself, after the vocabulary, unless they are in it."""
    names = spec.tokens.packed().by_id()
    ids = {name.decode(): token for token, name in names.items()}
    free = itertools.count(len(names))
    for token in added:
        if token.id != (ids[token.text] if token.text in ids else next(free)):
            raise ValueError(f"the added token {token.text!r:.60} would get another id there")


def _steps(spec: Spec, by_character: bool) -> dict[str, Any]:
    if spec.source:
        return dict(json.loads(spec.source))
    pre_tokenizers = _pre_tokenizers(spec.normalization, _splits(spec.pattern), by_character)
    return {
        "normalizer": _sequence("normalizers", list(_normalizers(spec.normalization))),
        "pre_tokenizer": _sequence("pretokenizers", pre_tokenizers),
        "decoder": _sequence("decoders", list(_decoders(spec, by_character))),
    }


def serialize(spec: Spec, merge_list: MergeList) -> bytes:
    """Raises ValueError, with the reason, if the format cannot hold the model."""
    if not spec.normalization.prefixes_tokens:
        raise ValueError("the format cannot hold SentencePiece's rules for tied scores, user symbols and decoding")
    if (form := spec.normalization.find(UnicodeForm)) and form.python_unicode:
        raise ValueError("it normalizes by Python's version of Unicode, and tokenizers by version 9")
    added = [*(AddedToken(text, token, True) for text, token in spec.special_tokens.items()), *spec.added_tokens]
    added.sort(key=lambda token: token.id)
    if spec.model:
        _check_added_ids(spec, added)
    steps = _steps(spec, merge_list.by_character)
    tokenizer = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            {"id": token.id, "content": token.text, **dict(zip(token._fields[2:], token[2:], strict=True))}
            for token in added
        ],
        "normalizer": steps["normalizer"],
        "pre_tokenizer": steps["pre_tokenizer"],
        "post_processor": json.loads(spec.template.source or "null"),
        "decoder": steps["decoder"],
        "model": json_models.write(spec.model, spec.tokens.packed()) if spec.model else _model(spec, merge_list, added),
    }
    return json.dumps(tokenizer, ensure_ascii=False).encode()
