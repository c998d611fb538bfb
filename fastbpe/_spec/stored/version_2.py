"""Version 2 of the stored form of a Spec, for those that version 1 cannot hold.

Each value is stored under the name of its type, and a field that has its default is left out. So a new field with a
default changes no stored bytes, but no type or field may be renamed, and no default changed.
"""

from __future__ import annotations

import itertools
import json
from typing import Any, get_args

from fastbpe._spec import (
    AddedToken,
    DecoderStep,
    Decoding,
    MergeList,
    Normalization,
    NormalizerStep,
    PackedTokens,
    PieceModel,
    Spec,
    Split,
    Template,
)
from fastbpe._spec.stored import version_1

_STEPS = [kind for union in (NormalizerStep, DecoderStep, PieceModel) for kind in get_args(union)]
_TYPES: dict[str, Any] = {
    kind.__name__: kind for kind in (Spec, MergeList, AddedToken, Split, Normalization, Decoding, Template, *_STEPS)
}


def _to_json(value: Any, blobs: list[bytes]) -> Any:
    if isinstance(value, bytes):
        blobs.append(value)
        return {"blob": len(blobs) - 1}
    if isinstance(value, dict):
        return {"dict": value}
    if isinstance(value, PackedTokens):
        return {"PackedTokens": _to_json((value.text, value.lengths, value.ids, value.merge_list), blobs)}
    if hasattr(value, "_fields"):
        defaults = value._field_defaults
        fields = [(name, one) for name, one in value._asdict().items() if name not in defaults or one != defaults[name]]
        return {type(value).__name__: {name: _to_json(one, blobs) for name, one in sorted(fields)}}
    return [_to_json(item, blobs) for item in value] if isinstance(value, tuple) else value


def _from_json(value: Any, blobs: list[bytes]) -> Any:
    if isinstance(value, list):
        return tuple(_from_json(item, blobs) for item in value)
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in ("blob", "dict"):
        return blobs[content] if kind == "blob" else dict(content)
    if kind == "PackedTokens":
        return PackedTokens(*_from_json(content, blobs))
    if kind not in _TYPES or not content.keys() <= set(_TYPES[kind]._fields):
        raise ValueError(f"This Encoding has a {kind!r:.60} that a later release wrote. Upgrade fastbpe.")
    return _TYPES[kind](**{name: _from_json(one, blobs) for name, one in content.items()})


def serialize(spec: Spec) -> bytes:
    """A line of JSON, and then the arrays that it refers to."""
    blobs: list[bytes] = []
    content = _to_json(spec._replace(tokens=spec.tokens.packed(), **version_1.sides_from(())), blobs)
    if sides := version_1.left_sides(spec):
        content["Spec"]["left_sides"] = sides
    return b"".join(
        (json.dumps({"spec": content, "sizes": list(map(len, blobs))}, default=str).encode(), b"\n", *blobs)
    )


def deserialize(data: bytes) -> Spec:
    line, _, data = data.partition(b"\n")
    header = json.loads(line)
    ends = itertools.accumulate(header["sizes"], initial=0)
    sides = version_1.sides_from(header["spec"].get("Spec", {}).pop("left_sides", ()))
    spec = _from_json(header["spec"], [data[start:end] for start, end in itertools.pairwise(ends)])
    if not isinstance(spec, Spec):
        raise TypeError("it holds no tokenizer")
    return spec._replace(**sides)
