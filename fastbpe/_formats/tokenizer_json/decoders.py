"""The decoders of tokenizer.json."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from fastbpe._formats.common.fields import field, unsupported
from fastbpe._formats.tokenizer_json import json_steps
from fastbpe._formats.tokenizer_json.json_steps import Json, Kind, without_options
from fastbpe._formats.tokenizer_json.normalizers import write_replace
from fastbpe._formats.tokenizer_json.pre_tokenizers import Metaspace, prepend_scheme_of, write_metaspace
from fastbpe._spec.steps import (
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
from fastbpe._spec.values import value

MAX_REPLACEMENT = 16  # characters that one may become, over all steps


@value
class Fuse(NamedTuple):
    """Joins the tokens into one text."""


@value
class StripSpace(NamedTuple):
    """Removes one space from the start."""


Decoder = DecoderStep | Metaspace | Fuse | StripSpace
_STRIP_SPACE = {"content": " ", "start": 1, "stop": 0}
_BYTE_LEVEL = {"add_prefix_space": False, "trim_offsets": False, "use_regex": False}  # these have no effect


def _write_byte_level(step: Any) -> Json | None:
    return _BYTE_LEVEL if step == ToBytes("ByteLevel") else None


def _read_wordpiece(step: Json) -> JoinWords:
    return JoinWords(field(step, "prefix", str), field(step, "cleanup", bool))


def _write_wordpiece(step: Any) -> Json | None:
    is_wordpiece = isinstance(step, JoinWords) and step.prefix is not None
    return {"prefix": step.prefix, "cleanup": step.cleans} if is_wordpiece else None


def _read_suffix(step: Json) -> EndWords:
    return EndWords(field(step, "suffix", str) or unsupported("the decoder BPEDecoder with no suffix"))


def _write_suffix(step: Any) -> Json | None:
    return {"suffix": step.suffix} if isinstance(step, EndWords) else None


def _read_replace(step: Json) -> Replace:
    old = json_steps.literal_of(step) or unsupported("the decoder Replace with a regex")
    return Replace(old, field(step, "content", str))


def _read_metaspace(step: Json) -> Metaspace:
    return Metaspace(json_steps.character_of(step, "replacement"), prepend_scheme_of(step))


def _read_strip(step: Json) -> StripSpace:
    if any(step.get(name) != wanted for name, wanted in _STRIP_SPACE.items()):
        unsupported("the decoder Strip, except of one space at the start,")
    return StripSpace()


KINDS = {
    "ByteLevel": Kind(lambda step: ToBytes("ByteLevel"), _write_byte_level),
    "ByteFallback": without_options(ToBytes("ByteFallback")),
    "WordPiece": Kind(_read_wordpiece, _write_wordpiece),
    "BPEDecoder": Kind(_read_suffix, _write_suffix),
    "Replace": Kind(_read_replace, write_replace),
    "Metaspace": Kind(_read_metaspace, write_metaspace),
    "Fuse": without_options(Fuse()),
    "Strip": Kind(_read_strip, lambda step: _STRIP_SPACE if step == StripSpace() else None),
}


def read(tokenizer: Json) -> tuple[Decoder, ...] | None:
    """Returns None if the file has no decoder, which differs from an empty sequence of them."""
    return None if tokenizer.get("decoder") is None else json_steps.read_stage(tokenizer, "decoder", KINDS)


def write(decoding: Decoding) -> Json | None:
    if decoding == Decoding(steps=(JoinWords(),), end_of_word=decoding.end_of_word):
        return None
    decoders: list[Decoder] = []
    for step in decoding.steps:
        if isinstance(step, Replace) and step.new == " " and decoders[-1:] == [DropFromFirst(step.old)]:
            decoders[-1] = Metaspace(step.old)
        else:
            decoders.append(step)
    if decoding.strips_space:
        decoders += [Fuse(), StripSpace()]
    elif not decoders or decoders[-1] == ToBytes("ByteFallback"):
        decoders.append(Fuse())
    return json_steps.write_stage(decoders, "decoder", KINDS)


def _refuse(decoders: Sequence[Decoder]) -> None:
    names = [json_steps.write_step(decoder, KINDS)["type"] for decoder in decoders]
    unsupported(f"the decoder {' + '.join(names):.200}")


def to_decoding(decoders: Sequence[Decoder] | None) -> Decoding:
    """The steps for each token come first. Those that join tokens may be followed only by stripping a space."""
    if decoders is None:
        return Decoding(steps=(JoinWords(),))
    rest = list(decoders)
    strips = rest[-2:] == [Fuse(), StripSpace()]
    if strips:
        rest.pop()
    if rest[-1:] == [Fuse()]:
        rest.pop()
    steps: list[DecoderStep] = []
    for decoder in rest:
        if isinstance(decoder, (Fuse, StripSpace)):
            _refuse(decoders)
        elif not isinstance(decoder, Metaspace):
            steps.append(decoder)
        elif decoder.prepend_scheme == "never":
            steps.append(Replace(decoder.replacement, " "))
        else:
            steps += [DropFromFirst(decoder.replacement), Replace(decoder.replacement, " ")]
    growth = sum(len(step.new) for step in steps if isinstance(step, Replace) and len(step.new) > 1)
    treats_ends = any(isinstance(step, (JoinWords, DropFromFirst, EndWords)) for step in steps)
    if any(isinstance(step, ToBytes) for step in steps[:-1]) or (strips and treats_ends) or growth > MAX_REPLACEMENT:
        _refuse(decoders)
    return Decoding(strips, steps=tuple(steps))


def steps_of_plain_bpe(normalization: Normalization, byte_level: bool) -> tuple[DecoderStep, ...]:
    """Returns the steps by which each token decodes to the text that it stands for."""
    if byte_level:
        return (ToBytes("ByteLevel"),)
    marks = [Replace(SPACE_MARK, " ")] if normalization.find(MarkSpaces) else []
    return (*marks, ToBytes("ByteFallback"))


def for_plain_bpe(
    decoders: Sequence[Decoder] | None, normalization: Normalization, byte_level: bool
) -> Decoding | None:
    """Returns None unless the decoders have those steps.

    With no decoder, tokenizers joins the tokens' string forms with spaces; plain BPE gives the text.
    """
    if not decoders:
        return Decoding(not byte_level and normalization.find(PrefixSpace) is not None)
    decoding = to_decoding(decoders)
    return Decoding(decoding.strips_space) if decoding.steps == steps_of_plain_bpe(normalization, byte_level) else None
