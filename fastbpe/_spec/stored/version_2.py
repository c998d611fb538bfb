"""Versions 2 to 4 of the stored form of a Spec, for those that version 1 cannot hold.

Each value is stored under the name of its type, and a field that has its default is left out. So a new field with a
default changes no stored bytes, but no type or field may be renamed, and no default changed. Version 2 holds a
template as the JSON of a post-processor, and version 3 as typed steps. Version 4 adds the chat settings and
the longest input of the model.
"""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple, get_args

from fastbpe._spec import AddedToken, Pattern, Spec, reserved_tokens
from fastbpe._spec.chat import ChatSettings
from fastbpe._spec.models import NO_TOKENS, Bpe, MergeList, PackedTokens, PieceModel
from fastbpe._spec.steps import DecoderStep, Decoding, Normalization, NormalizerStep, Split
from fastbpe._spec.stored import version_1
from fastbpe._spec.template import Slot, Template, TemplateStep


class _StoredSpec(NamedTuple):
    """The fields that are stored under the name "Spec"."""

    name: str
    pattern: Pattern
    tokens: PackedTokens
    special_tokens: dict[str, int]  # the reserved tokens
    added_tokens: tuple[AddedToken, ...] = ()
    normalization: Normalization = Normalization()
    decoding: Decoding = Decoding()
    bos_token_id: int | None = None
    eos_token_id: int | None = None
    template: Template = Template()
    source: str | None = None  # the steps again, as JSON; nothing needs it
    model: PieceModel | None = None  # without its tokens, or None for plain BPE
    pad_token_id: int | None = None
    left_sides: tuple[str, ...] = ()
    chat: ChatSettings = ChatSettings()
    model_max_length: int | None = None


_MODELS = get_args(PieceModel)
_KINDS = [
    *(MergeList, AddedToken, Split, Normalization, Decoding, Template, Slot, ChatSettings, *_MODELS),
    *(kind for union in (NormalizerStep, DecoderStep, TemplateStep) for kind in get_args(union)),
]
_TYPES: dict[str, Any] = {"Spec": _StoredSpec} | {kind.__name__: kind for kind in _KINDS}
_NAMES = {kind: name for name, kind in _TYPES.items()}


def _stored_fields(value: Any) -> list[tuple[str, Any]]:
    defaults = value._field_defaults
    fields = {name: one for name, one in value._asdict().items() if name not in defaults or one != defaults[name]}
    if isinstance(value, _MODELS):
        del fields["tokens"]
    return sorted(fields.items())


def _to_json(value: Any, blobs: list[bytes]) -> Any:
    if isinstance(value, bytes):
        blobs.append(value)
        return {"blob": len(blobs) - 1}
    if isinstance(value, dict):
        return {"dict": value}
    if isinstance(value, PackedTokens):
        return {"PackedTokens": _to_json((value.text, value.lengths, value.ids, value.merge_list), blobs)}
    if hasattr(value, "_fields"):
        return {_NAMES[type(value)]: {name: _to_json(one, blobs) for name, one in _stored_fields(value)}}
    return [_to_json(item, blobs) for item in value] if isinstance(value, tuple) else value


def _from_json(value: Any, blobs: list[bytes], read_template: Callable[[Any], Template]) -> Any:
    if isinstance(value, list):
        return tuple(_from_json(item, blobs, read_template) for item in value)
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in ("blob", "dict"):
        return blobs[content] if kind == "blob" else dict(content)
    if kind == "PackedTokens":
        return PackedTokens(*_from_json(content, blobs, read_template))
    if kind == "Template" and "source" in content:
        return read_template(json.loads(content["source"]))
    if kind not in _TYPES or not content.keys() <= set(_TYPES[kind]._fields):
        raise ValueError(f"This Encoding has a {kind!r:.60} that a later release wrote. Upgrade fastbpe.")
    fields = {name: _from_json(one, blobs, read_template) for name, one in content.items()}
    return _TYPES[kind](NO_TOKENS, **fields) if _TYPES[kind] in _MODELS else _TYPES[kind](**fields)


def serialize(spec: Spec) -> bytes:
    """Returns a line of JSON, and then the arrays that it refers to."""
    reserved, added = version_1.token_lists(spec)
    stored = _StoredSpec(
        name=spec.name,
        pattern=spec.pattern,
        tokens=spec.model.tokens.packed(),
        special_tokens=reserved,
        added_tokens=added,
        normalization=spec.normalization,
        decoding=spec.decoding,
        bos_token_id=spec.bos_token_id,
        eos_token_id=spec.eos_token_id,
        template=spec.template,
        model=None if isinstance(spec.model, Bpe) else spec.model,
        pad_token_id=spec.pad_token_id,
        left_sides=version_1.left_sides(spec),
        chat=spec.chat,
        model_max_length=spec.model_max_length,
    )
    blobs: list[bytes] = []
    header = {"spec": _to_json(stored, blobs), "sizes": list(map(len, blobs))}
    return b"".join((json.dumps(header, default=str).encode(), b"\n", *blobs))


def deserialize(data: bytes | memoryview, read_template: Callable[[Any], Template] = Template) -> Spec:
    """`read_template` is needed only for version 2."""
    line_end = re.search(rb"\n|$", data).end()  # type: ignore[union-attr]
    header = json.loads(bytes(data[:line_end]))
    ends = itertools.accumulate(header["sizes"], initial=line_end)
    blobs = [bytes(data[start:end]) for start, end in itertools.pairwise(ends)]
    stored = _from_json(header["spec"], blobs, read_template)
    if not isinstance(stored, _StoredSpec):
        raise TypeError("it holds no tokenizer")
    return Spec(
        stored.name,
        stored.pattern,
        Bpe(stored.tokens) if stored.model is None else stored.model._replace(tokens=stored.tokens),
        (*reserved_tokens(stored.special_tokens), *stored.added_tokens),
        stored.normalization,
        stored.decoding,
        stored.template,
        stored.bos_token_id,
        stored.eos_token_id,
        stored.pad_token_id,
        chat=stored.chat,
        model_max_length=stored.model_max_length,
        **version_1.sides_from(stored.left_sides),
    )
