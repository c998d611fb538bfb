"""Version 1 of the stored form of a Spec. Pickles hold it, and a corpus's fingerprint is its hash.

Users have stored both, so these bytes must never change. Every key is written out here, in its order, so that a new
field in Spec changes nothing. A Spec that this version cannot hold is stored in version 2.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Collection
from typing import Any

from fastbpe._spec import AddedToken, Spec, reserved_tokens
from fastbpe._spec.models import Bpe, MergeList, PackedTokens
from fastbpe._spec.steps import Decoding, MarkSpaces, Normalization, NormalizerStep, PrefixSpace, Split, UnicodeForm
from fastbpe._spec.template import Template

_SIDES = ("padding_side", "truncation_side")


def _to_flags(normalization: Normalization) -> dict[str, Any]:
    """This version holds a list of steps as six flags."""
    form = normalization.find(UnicodeForm)
    steps = normalization.steps + normalization.late_steps
    scheme = next((step for step in steps if isinstance(step, PrefixSpace) and not step.doubles), None)
    return {
        "normal_form": form.form if form else "",
        "python_unicode": bool(form and form.python_unicode),
        "prepend": PrefixSpace(doubles=True) in steps,
        "bare_tokens": not normalization.prefixes_tokens,
        "space_mark": "early" if MarkSpaces() in normalization.steps else "late" if MarkSpaces() in steps else "none",
        "prefix": "never" if scheme is None else "first" if scheme.first_only else "always",
    }


def _from_flags(flags: dict[str, Any]) -> Normalization:
    early: list[NormalizerStep] = []
    late: list[NormalizerStep] = []
    if flags["normal_form"]:
        early.append(UnicodeForm(flags["normal_form"], flags["python_unicode"]))
    if flags["prepend"]:
        early.append(PrefixSpace(doubles=True))
    {"none": [], "early": early, "late": late}[flags["space_mark"]].append(MarkSpaces())
    if scheme := {"never": None, "first": PrefixSpace(first_only=True), "always": PrefixSpace()}[flags["prefix"]]:
        (early if flags["bare_tokens"] and scheme.first_only else late).append(scheme)
    return Normalization(tuple(early), tuple(late), not flags["bare_tokens"])


def left_sides(spec: Spec) -> tuple[str, ...]:
    """Both versions store the names of the sides that are on the left."""
    return tuple(name for name in _SIDES if getattr(spec, name) == "left")


def sides_from(stored: Collection[str]) -> dict[str, Any]:
    return {name: "left" if name in stored else "right" for name in _SIDES}


def token_lists(spec: Spec) -> tuple[dict[str, int], tuple[AddedToken, ...]]:
    """Both versions store the reserved tokens by name, apart from the others."""
    reserved = {token.text: token.id for token in spec.added_tokens if token.reserved}
    return reserved, tuple(token for token in spec.added_tokens if not token.reserved)


def holds(spec: Spec) -> bool:
    splits = () if isinstance(spec.pattern, str) else spec.pattern
    decoding = spec.decoding
    flags = _to_flags(spec.normalization)
    return (
        isinstance(spec.model, Bpe)
        and decoding == Decoding(decoding.strips_space, decoding.keep_space, decoding.skips_end_characters)
        and all(split == Split(split.pattern, split.behavior, split.invert) for split in splits)
        and flags["normal_form"] in ("", "NFC", "NFKC")
        and _from_flags(flags) == spec.normalization
    )


def serialize(spec: Spec) -> bytes:
    """Returns a line of JSON, and then the vocabulary's arrays. The Spec must have no template."""
    tokens = spec.model.tokens.packed()
    decoding = spec.decoding
    reserved, added = token_lists(spec)
    merges = tokens.merge_list
    parts = [tokens.text, tokens.lengths, tokens.ids, *((merges.merges, merges.uses) if merges else ())]
    header: dict[str, Any] = {
        "name": spec.name,
        "pattern": spec.pattern
        if isinstance(spec.pattern, str)
        else [{"pattern": split.pattern, "behavior": split.behavior, "invert": split.invert} for split in spec.pattern],
        "special_tokens": reserved,
        "added_tokens": [
            {
                "text": token.text,
                "id": token.id,
                "special": token.special,
                "normalized": token.normalized,
                "single_word": token.single_word,
                "lstrip": token.lstrip,
                "rstrip": token.rstrip,
            }
            for token in added
        ],
        "shape": _to_flags(spec.normalization),
        "decoding": {
            "strips_space": decoding.strips_space,
            "keep_space": decoding.keep_space,
            "skips_end_characters": decoding.skips_end_characters,
        },
        "bos_token_id": spec.bos_token_id,
        "eos_token_id": spec.eos_token_id,
        "post_processor": None,
        "merge_list": merges and {"by_character": merges.by_character, "whole_pieces": merges.whole_pieces},
        "sizes": list(map(len, parts)),
    }
    if spec.pad_token_id is not None:
        header["pad_token_id"] = spec.pad_token_id
    if sides := left_sides(spec):
        header["left_sides"] = sides
    return b"".join((json.dumps(header, default=str).encode(), b"\n", *parts))


def deserialize(data: bytes, read_template: Callable[[Any], Template]) -> Spec:
    line, _, data = data.partition(b"\n")
    header = json.loads(line)
    ends = itertools.accumulate(header["sizes"], initial=0)
    text, lengths, ids, *listed = (data[start:end] for start, end in itertools.pairwise(ends))
    merge_list = MergeList(listed[0], listed[1], **header["merge_list"]) if listed else None
    pattern = header["pattern"]
    decoding = header["decoding"]
    post_processor = header["post_processor"]
    return Spec(
        header["name"],
        pattern if isinstance(pattern, str) else tuple(Split(**split) for split in pattern),
        Bpe(PackedTokens(text, lengths, ids, merge_list)),
        (*reserved_tokens(header["special_tokens"]), *(AddedToken(**token) for token in header["added_tokens"])),
        _from_flags(header["shape"]),
        Decoding(**decoding | {"keep_space": tuple(decoding["keep_space"])}),
        read_template(json.loads(post_processor or "null")),
        header["bos_token_id"],
        header["eos_token_id"],
        header.get("pad_token_id"),
        **sides_from(header.get("left_sides", ())),
    )
