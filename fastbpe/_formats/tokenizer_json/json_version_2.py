"""Version 2.0 of tokenizer.json, which tokenizers 1.0 writes. It is read by rewriting it as version 1.0."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fastbpe._formats.common.fields import check_keys, damaged, field, unsupported
from fastbpe._formats.tokenizer_json import json_models, post_processors
from fastbpe._spec import patterns
from fastbpe._spec.template import FIRST_TEXT, SECOND_TEXT, Row, Rows, Slot, Template
from fastbpe._util import lazy

if TYPE_CHECKING:
    from fastbpe._compile.splitting import dialects
else:
    dialects = lazy.Module("fastbpe._compile.splitting.dialects")


def _regex(regex: dict[str, Any]) -> str:
    check_keys(regex, ("pattern", "syntax"), "a regex")
    pattern = str(field(regex, "pattern", str))
    syntax = field(regex, "syntax", str)
    if syntax not in ("oniguruma", "fancy_regex"):
        unsupported(f"the regex syntax {syntax!r:.60}")
    if syntax == "oniguruma" or pattern == patterns.GPT2_ORIGINAL or dialects.mean_the_same(pattern):
        return pattern
    return (
        patterns.CL100K_PORTABLE
        if pattern == patterns.CL100K
        else unsupported(f"the fancy_regex pattern {pattern!r:.60}")
    )


def _with_plain_regexes(step: Any) -> Any:
    """Returns the steps with each regex as a string, and with the options that a Split may leave out here."""
    if isinstance(step, list):
        return list(map(_with_plain_regexes, step))
    if not isinstance(step, dict):
        return step
    if step.get("type") == "Split":
        step = {"behavior": "Isolated", "invert": False} | step
    return {
        key: _regex(value) if key == "Regex" and isinstance(value, dict) else _with_plain_regexes(value)
        for key, value in step.items()
    }


def _pre_tokenizers(tokenizer: dict[str, Any], byte_level: bool) -> list[Any]:
    given = _with_plain_regexes(field(tokenizer, "pre_tokenizer", dict, None))
    steps = list(
        field(given, "pretokenizers", list) if given and given.get("type") == "Sequence" else filter(None, [given])
    )
    rewrite = field(tokenizer, "piece_normalizer", dict, {})
    check_keys(rewrite, ("type", "replacement", "prepend", "whitespace_match"), "the piece_normalizer")
    kind = field(rewrite, "type", str) if rewrite else None

    def starts_with(pattern: dict[str, str], behavior: str) -> bool:
        return steps[:1] == [{"type": "Split", "pattern": pattern, "behavior": behavior, "invert": False}]

    uses_regex = len(steps) == 1 and starts_with({"Regex": patterns.GPT2_ORIGINAL}, "Isolated")
    last = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    if kind == "PrefixSpace" and byte_level and (uses_regex or not steps):
        return [last | {"add_prefix_space": True, "use_regex": uses_regex}]
    if kind == "Metaspace":
        mark, scheme, spaces = (field(rewrite, key, str) for key in ("replacement", "prepend", "whitespace_match"))
        splits = starts_with({"String": mark}, "MergedWithNext")
        steps[:splits] = [{"type": "Metaspace", "replacement": mark, "prepend_scheme": scheme, "split": splits}]
        if spaces == "any_unicode" and splits and scheme == "always":
            steps.insert(0, {"type": "WhitespaceSplit"})
        elif spaces != "only_space":
            unsupported(f"the piece_normalizer Metaspace with {spaces!r:.60} in this form")
    elif kind:
        unsupported(f"the piece_normalizer {kind:.60} in this form")
    return steps + [last] * byte_level


def _row(items: list[Any], names: dict[int, str]) -> Row:
    row = []
    for item in items:
        type_id = field(item, "type_id", int, 0)
        ids = field(item, "ids", list, None)
        check_keys(item, ("seq", "ids", "type_id"), "the post_processor")
        if ids is None:
            row.append(Slot(FIRST_TEXT if field(item, "seq", str) == "A" else SECOND_TEXT, type_id))
        elif all(type(token) is int and token in names for token in ids):
            row += [Slot(token, type_id, names[token]) for token in ids]
        else:
            damaged("the post-processor adds something that is not an id")
    return tuple(row)


def _post_processor(given: dict[str, Any], names: dict[int, str]) -> dict[str, Any] | None:
    check_keys(given, ("type", "single", "pair"), "the post_processor")
    if given.get("type") != "TemplateProcessing":
        unsupported(f"the post-processor {given.get('type')!r:.60}")
    single, pair = (_row(field(given, name, list), names) for name in ("single", "pair"))
    return post_processors.write(Template((Rows(single, pair),)))


def as_version_1(tokenizer: dict[str, Any]) -> dict[str, Any]:
    model = dict(field(tokenizer, "model", dict))
    byte_level = field(model, "byte_level", bool, False)
    model.pop("byte_level", None)
    if model.get("type") == "WordPiece" and model.get("max_input_chars_per_word") is None:
        model["max_input_chars_per_word"] = json_models.NO_LIMIT
    added = []
    for entry in field(tokenizer, "added_tokens", list, []):
        if field(entry, "control", bool, False):
            unsupported(f"the control token {entry.get('content')!r:.60}")
        added.append({key: value for key, value in entry.items() if key != "control"})
    post_processor = field(tokenizer, "post_processor", dict, None)
    if post_processor:
        names = {token: name for name, token in json_models.read(model).vocab.items()}
        names |= {field(entry, "id", int): field(entry, "content", str) for entry in added}
        post_processor = _post_processor(post_processor, names)
    rest = {key: value for key, value in tokenizer.items() if key not in ("piece_normalizer", "role_to_token")}
    return rest | {
        "version": "1.0",
        "added_tokens": added,
        "normalizer": _with_plain_regexes(tokenizer.get("normalizer")),
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": _pre_tokenizers(tokenizer, byte_level)},
        "post_processor": post_processor,
        "decoder": _with_plain_regexes(tokenizer.get("decoder")),
        "model": model,
    }
