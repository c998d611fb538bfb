"""The state in an Encoding's pickle. It holds the whole vocabulary, so it loads anywhere."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterator
from typing import Any

from fastbpe._formats.tokenizer_json import post_processors
from fastbpe._spec import Spec, stored


def to_state(spec: Spec) -> dict[str, Any]:
    # Few, fresh objects: pickle writes an object that it has met before differently.
    version, data = stored.serialize(spec)
    return {"fastbpe_format": version, "data": data, "sha256": hashlib.sha256(data).hexdigest()}


@contextlib.contextmanager
def naming_damage() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"This pickled Encoding is damaged ({error!r:.200}). Pickle the Encoding again.") from None


def from_state(state: dict[str, Any]) -> Spec:
    if state["fastbpe_format"] not in stored.VERSIONS:
        raise ValueError(
            f"This Encoding was pickled in format {state['fastbpe_format']!r}, and this release reads formats "
            f"up to {stored.VERSIONS[-1]}. Upgrade fastbpe."
        )
    if hashlib.sha256(state["data"]).hexdigest() != state["sha256"]:
        raise ValueError("This pickled Encoding is damaged: its checksum is wrong. Pickle the Encoding again.")
    return stored.deserialize(state["fastbpe_format"], state["data"], post_processors.read)
