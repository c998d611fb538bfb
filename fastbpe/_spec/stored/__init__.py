"""The stored forms of a Spec. Users keep pickles and fingerprints, so only this package knows their bytes."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Any

from fastbpe._spec import Spec
from fastbpe._spec.chat import ChatSettings
from fastbpe._spec.stored import version_1, version_2
from fastbpe._spec.template import Template

VERSIONS = (1, 2, 3, 4)


def serialize(spec: Spec) -> tuple[int, bytes]:
    """Returns the oldest version that can hold the Spec, and the Spec in that version."""
    if spec.chat != ChatSettings() or spec.model_max_length is not None:
        return 4, version_2.serialize(spec)
    if spec.template.steps:
        return 3, version_2.serialize(spec)
    return (1, version_1.serialize(spec)) if version_1.holds(spec) else (2, version_2.serialize(spec))


def deserialize(version: int, data: bytes, read_template: Callable[[Any], Template]) -> Spec:
    """`read_template` reads a post-processor of tokenizer.json, which is how versions 1 and 2 hold a template."""
    if version == 1:
        return version_1.deserialize(data, read_template)
    return version_2.deserialize(data, read_template)


def fingerprint(spec: Spec) -> str:
    """Returns a hash of everything that decides the ids, and of nothing else."""
    reserved = sorted(token for token in spec.added_tokens if token.reserved)
    others = [token for token in spec.added_tokens if not token.reserved]
    decoding = spec.decoding._replace(end_of_word="")
    bare = Spec("", spec.pattern, spec.model, (*reserved, *others), spec.normalization, decoding)
    return hashlib.sha256(serialize(bare)[1]).hexdigest()
