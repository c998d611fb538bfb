"""What the steps of tokenizer.json have in common: the table of their kinds, their sequences and their patterns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from fastbpe._formats.common.fields import check_keys, damaged, field, unsupported

Json = dict[str, Any]
MAX_STEPS = 64
_MEMBERS = {
    "normalizer": "normalizers", "pre_tokenizer": "pretokenizers", "post_processor": "processors",
    "decoder": "decoders",
}  # fmt: skip
# Old files give these steps no "type", and their keys tell what they are.
_KEYS_WITHOUT_TYPE: dict[str, dict[str, tuple[str, ...]]] = {
    "normalizer": {
        "BertNormalizer": ("clean_text", "handle_chinese_chars", "strip_accents", "lowercase"),
        "Prepend": ("prepend",),
        "Replace": ("pattern", "content"),
        "Precompiled": ("precompiled_charsmap",),
    },
    "post_processor": {
        "RobertaProcessing": ("sep", "cls", "trim_offsets", "add_prefix_space"),
        "BertProcessing": ("sep", "cls"),
        "TemplateProcessing": ("single", "pair", "special_tokens"),
    },
    "decoder": {"Replace": ("pattern", "content"), "Strip": ("content", "start", "stop")},
}


def _type_of(step: Any, stage: str) -> str:
    if kind := field(step, "type", str, None):
        return str(kind)
    if _MEMBERS[stage] in step:
        return "Sequence"
    kinds = [kind for kind, keys in _KEYS_WITHOUT_TYPE.get(stage, {}).items() if step.keys() >= set(keys)]
    return kinds[0] if kinds else unsupported(f'a {stage} with no "type" and the keys {list(step)!r:.100}')


def steps_of(tokenizer: dict[str, Any], stage: str) -> list[tuple[str, dict[str, Any]]]:
    """Returns a stage's steps and their types, with sequences flattened. Like tokenizers, it ignores unknown keys."""
    waiting = [field(tokenizer, stage, dict, None)]
    steps = []
    while waiting and waiting != [None]:
        step = waiting.pop()
        kind = _type_of(step, stage)
        if kind == "Sequence":
            waiting += [member or {} for member in reversed(field(step, _MEMBERS[stage], list))]
        else:
            steps.append((kind, step))
    if len(steps) > MAX_STEPS:
        unsupported(f"a {stage} of over {MAX_STEPS} steps")
    return steps


class Kind(NamedTuple):
    """One kind of step. Each stage has a table of these, by the "type" that the file gives them."""

    read: Callable[[Json], Any]  # from the step's JSON to a typed value
    write: Callable[[Any], Json | None]  # from any typed value to the step's options, or None for another kind


def without_options(value: Any) -> Kind:
    return Kind(lambda step: value, lambda step: {} if step == value else None)


def read_stage(tokenizer: Json, stage: str, kinds: Mapping[str, Kind]) -> tuple[Any, ...]:
    values = []
    for kind, step in steps_of(tokenizer, stage):
        if kind not in kinds:
            unsupported(f"the {stage.replace('_', '-')} {kind:.60}")
        values.append(kinds[kind].read(step))
    return tuple(values)


def write_step(value: Any, kinds: Mapping[str, Kind]) -> Json:
    for name, kind in kinds.items():
        options = kind.write(value)
        if options is not None:
            return {"type": name, **options}
    raise ValueError(f"that format has no step for {value!r:.100}")


def write_stage(values: Iterable[Any], stage: str, kinds: Mapping[str, Kind]) -> Json | None:
    steps = [write_step(value, kinds) for value in values]
    return {"type": "Sequence", _MEMBERS[stage]: steps} if len(steps) > 1 else next(iter(steps), None)


def escaped(literal: str) -> str:
    return "".join(rf"\x{{{ord(c):x}}}" if c.isascii() and not c.isalnum() else c for c in literal)


def character_of(step: dict[str, Any], name: str) -> str:
    character: str = field(step, name, str)
    if len(character) != 1:
        damaged(f'"{name}" is {character!r:.60}, and must be one character')
    return character


def literal_of(step: dict[str, Any]) -> str | None:
    """Returns the text that a step's pattern matches, unless it matches more than one."""
    pattern = field(step, "pattern", dict)
    check_keys(pattern, ("String",) if "String" in pattern else ("Regex",), "a pattern")
    text: str = field(pattern, "String" if "String" in pattern else "Regex", str)
    return text if "String" in pattern or not set(text) & set("\\^$.|?*+()[]{}") else None


def regex_of(step: dict[str, Any]) -> str:
    literal = literal_of(step)
    return escaped(literal or "") if "String" in step["pattern"] else str(step["pattern"]["Regex"])
