"""Reading the decoders of tokenizer.json."""

from __future__ import annotations

from typing import Any

from fastbpe._formats.fields import field, unsupported
from fastbpe._formats.tokenizer_json import json_steps
from fastbpe._spec import (
    SPACE_MARK,
    DecoderStep,
    Decoding,
    DropFromFirst,
    EndWords,
    JoinWords,
    MarkSpaces,
    Normalization,
    PrefixSpace,
    Replace,
    ToBytes,
)

MAX_REPLACEMENT = 16  # characters that one may become, over all steps


def _steps(kind: Any, step: dict[str, Any]) -> list[DecoderStep]:
    if kind in ("ByteLevel", "ByteFallback"):
        return [ToBytes(kind)]
    if kind == "WordPiece":
        return [JoinWords(field(step, "prefix", str), field(step, "cleanup", bool))]
    if kind == "BPEDecoder":
        return [EndWords(field(step, "suffix", str) or unsupported("the decoder BPEDecoder with no suffix"))]
    if kind == "Replace":
        old = json_steps.literal_of(step) or unsupported("the decoder Replace with a regex")
        return [Replace(old, field(step, "content", str))]
    if kind == "Metaspace":
        mark, usual = json_steps.character_of(step, "replacement"), field(step, "add_prefix_space", bool, True)
        strips = field(step, "prepend_scheme", str, "always" if usual else "never") != "never"
        return [*[DropFromFirst(mark)] * strips, Replace(mark, " ")]
    unsupported(f"the decoder {kind:.60}, or its place among the others,")


def read(tokenizer: dict[str, Any]) -> Decoding:
    """The steps for each token come first. Those that join tokens may be followed only by stripping a space."""
    listed = json_steps.steps_of(tokenizer, "decoder")
    if tokenizer.get("decoder") is None:
        return Decoding(steps=(JoinWords(),))
    kinds, last = [kind for kind, _ in listed], listed[-1][1] if listed else {}
    strips = kinds[-2:] == ["Fuse", "Strip"] and (last.get("content"), last.get("start"), last.get("stop")) == (
        " ",
        1,
        0,
    )
    listed = listed[: len(listed) - (2 if strips else kinds[-1:] == ["Fuse"])]
    steps = [one for kind, step in listed for one in _steps(kind, step)]
    growth = [len(step.new) for step in steps if isinstance(step, Replace) and len(step.new) > 1]
    if (
        any(isinstance(step, ToBytes) for step in steps[:-1])
        or (strips and any(isinstance(step, (JoinWords, DropFromFirst, EndWords)) for step in steps))
        or sum(growth) > MAX_REPLACEMENT
    ):
        unsupported(f"the decoder {' + '.join(kinds):.200}")
    return Decoding(strips, steps=tuple(steps))


def for_plain_bpe(tokenizer: dict[str, Any], normalization: Normalization, byte_level: bool) -> Decoding | None:
    """None unless each token decodes to the text that it stands for.

    With no decoder, tokenizers joins the tokens' string forms with spaces; plain BPE gives the text.
    """
    if not json_steps.steps_of(tokenizer, "decoder"):
        return Decoding(not byte_level and normalization.find(PrefixSpace) is not None)
    decoding = read(tokenizer)
    marks = [Replace(SPACE_MARK, " ")] if normalization.find(MarkSpaces) else []
    expected = (ToBytes("ByteLevel"),) if byte_level else (*marks, ToBytes("ByteFallback"))
    return Decoding(decoding.strips_space) if repr(decoding.steps) == repr(expected) else None
