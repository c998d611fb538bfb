"""The stored form of a Spec, in the oldest version that can hold it."""

from __future__ import annotations

import hashlib

from fastbpe._spec import Spec, Template
from fastbpe._spec.stored import version_1, version_2


def serialize(spec: Spec) -> tuple[int, bytes]:
    return (1, version_1.serialize(spec)) if version_1.holds(spec) else (2, version_2.serialize(spec))


def fingerprint(spec: Spec) -> str:
    """A hash of everything that decides the ids, and of nothing else."""
    specials = dict(sorted(spec.special_tokens.items()))
    bare = spec._replace(
        name="",
        special_tokens=specials,
        bos_token_id=None,
        eos_token_id=None,
        template=Template(),
        source=None,
        pad_token_id=None,
        padding_side="right",
        truncation_side="right",
        decoding=spec.decoding._replace(end_of_word=""),
    )
    return hashlib.sha256(serialize(bare)[1]).hexdigest()
