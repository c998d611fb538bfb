"""The pre-tokenizers of tokenizer.json."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from fastbpe._formats.common.fields import damaged, field, unsupported
from fastbpe._formats.tokenizer_json import json_steps
from fastbpe._formats.tokenizer_json.json_steps import Json, Kind, character_of, escaped, without_options
from fastbpe._spec import patterns
from fastbpe._spec.steps import SPACE_MARK, Split
from fastbpe._spec.values import value

BEHAVIORS = ("Isolated", "Removed", "Contiguous", "MergedWithPrevious", "MergedWithNext")
# This has Rust's meaning of \w.
_WORDS_AND_SYMBOLS = Split(r"[\w\x{200c}\x{200d}]+|[^\w\x{200c}\x{200d}\s]+", "Removed", invert=True)


@value
class Metaspace(NamedTuple):
    replacement: str = SPACE_MARK
    prepend_scheme: str = "always"
    split: bool = True


@value
class ByteLevel(NamedTuple):
    add_prefix_space: bool = False
    use_regex: bool = True


@value
class BertPreTokenizer(NamedTuple):
    splits: tuple[Split, ...] = patterns.BERT


PreTokenizer = Split | Metaspace | ByteLevel | BertPreTokenizer


def _behavior(kind: str, behavior: str) -> str:
    return behavior if behavior in BEHAVIORS else unsupported(f"the {kind} behavior {behavior:.60}")


def _read_split(step: Json) -> Split:
    behavior = _behavior("Split", field(step, "behavior", str))
    return Split(json_steps.regex_of(step), behavior, field(step, "invert", bool, False))


def _write_split(step: Any) -> Json | None:
    if not isinstance(step, Split) or step.pattern is None:
        return None
    return {"pattern": {"Regex": step.pattern}, "behavior": step.behavior, "invert": step.invert}


def _read_digits(step: Json) -> Split:
    return Split(None, "Isolated" if field(step, "individual_digits", bool) else "Contiguous")


def _write_digits(step: Any) -> Json | None:
    is_digits = step in (Split(None, "Isolated"), Split(None, "Contiguous"))
    return {"individual_digits": step.behavior == "Isolated"} if is_digits else None


def _read_punctuation(step: Json) -> Split:
    return Split(None, _behavior("Punctuation", field(step, "behavior", str, "Isolated")), named="Punctuation")


def _write_punctuation(step: Any) -> Json | None:
    is_punctuation = isinstance(step, Split) and step == Split(None, step.behavior, named="Punctuation")
    return {"behavior": step.behavior} if is_punctuation else None


def _read_delimiter(step: Json) -> Split:
    return Split(escaped(character_of(step, "delimiter")), "Removed")


def _read_fixed_length(step: Json) -> Split:
    length = field(step, "length", int, 5)
    if length < 1:
        damaged(f"the length of FixedLength is {length}")
    return Split(rf"[\s\S]{{1,{min(length, 2**31)}}}")


def prepend_scheme_of(step: Json) -> str:
    """Older files have only add_prefix_space."""
    older = "always" if field(step, "add_prefix_space", bool, True) else "never"
    return str(field(step, "prepend_scheme", str, older))


def _read_metaspace(step: Json) -> Metaspace:
    scheme = prepend_scheme_of(step)
    if scheme not in ("always", "first", "never"):
        unsupported(f"the prepend_scheme {scheme!r:.60} of Metaspace")
    if step.get("add_prefix_space") is False and scheme != "never":
        unsupported(f"Metaspace with the prepend_scheme {scheme!r} and add_prefix_space turned off")
    return Metaspace(character_of(step, "replacement"), scheme, field(step, "split", bool, True))


def write_metaspace(step: Any) -> Json | None:
    return step._asdict() if isinstance(step, Metaspace) else None


def _read_byte_level(step: Json) -> ByteLevel:
    return ByteLevel(field(step, "add_prefix_space", bool), field(step, "use_regex", bool, True))


def _write_byte_level(step: Any) -> Json | None:
    return step._asdict() | {"trim_offsets": False} if isinstance(step, ByteLevel) else None


# The first kind that can write a value does. The last two are patterns, so Split writes them.
KINDS = {
    "Metaspace": Kind(_read_metaspace, write_metaspace),
    "ByteLevel": Kind(_read_byte_level, _write_byte_level),
    "BertPreTokenizer": without_options(BertPreTokenizer()),
    "WhitespaceSplit": without_options(patterns.WHITE_SPACE[0]),
    "Whitespace": without_options(_WORDS_AND_SYMBOLS),
    "UnicodeScripts": without_options(Split(None, "Removed", invert=True, named="UnicodeScripts")),
    "Digits": Kind(_read_digits, _write_digits),
    "Punctuation": Kind(_read_punctuation, _write_punctuation),
    "Split": Kind(_read_split, _write_split),
    "CharDelimiterSplit": Kind(_read_delimiter, lambda step: None),
    "FixedLength": Kind(_read_fixed_length, lambda step: None),
}


def read(tokenizer: Json) -> tuple[PreTokenizer, ...]:
    return json_steps.read_stage(tokenizer, "pre_tokenizer", KINDS)


def write(pre_tokenizers: Iterable[PreTokenizer]) -> Json | None:
    return json_steps.write_stage(pre_tokenizers, "pre_tokenizer", KINDS)
